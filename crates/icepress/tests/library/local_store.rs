//! Tests of the store that keeps files on a local disk.

use futures::TryStreamExt;
use futures::future::try_join_all;
use icepress::{ErrorKind, LocalStore, Store};
use tempfile::{TempDir, tempdir};

/// The location of `name` within a scratch folder.
fn location_in(scratch: &TempDir, name: &str) -> String {
    format!("file://{}/{name}", scratch.path().display())
}

#[tokio::test]
async fn ranges_are_exact_and_errors_name_the_file() {
    let scratch = tempdir().unwrap();
    let store = LocalStore::default();
    let file = location_in(&scratch, "a=%2F+b/f");
    store.put(&file, "0123456789".into()).await.unwrap();

    assert_eq!(store.get_range(&file, 2..5).await.unwrap(), "234");
    assert_eq!(store.get_tail(&file, 3).await.unwrap(), ("789".into(), 10));
    assert_eq!(
        store.get_tail(&file, 99).await.unwrap(),
        ("0123456789".into(), 10)
    );
    assert_eq!(
        store.get_range(&file, 8..11).await.unwrap_err().kind(),
        ErrorKind::Corrupt
    );

    store.delete(&file).await.unwrap();
    store.delete(&file).await.unwrap();
    let error = store.get(&file).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(error.to_string().contains(&file));
}

#[tokio::test]
async fn of_many_who_put_one_new_file_exactly_one_wins() {
    let scratch = tempdir().unwrap();
    let store = LocalStore::default();
    let file = location_in(&scratch, "result.json");

    let attempts = (0..16).map(|number| store.put_new(&file, number.to_string().into()));
    let wins = try_join_all(attempts).await.unwrap();

    let winners: Vec<_> = (0..16)
        .filter(|&number| wins[number])
        .map(|number| number.to_string())
        .collect();
    let content = store.get(&file).await.unwrap();
    assert_eq!(winners, [str::from_utf8(&content).unwrap()]);
}

#[tokio::test]
async fn an_aborted_upload_leaves_nothing() {
    let scratch = tempdir().unwrap();
    let store = LocalStore::default();
    let mut upload = store.create(&location_in(&scratch, "f")).await.unwrap();
    upload.write("half".into()).await.unwrap();
    upload.abort().await.unwrap();
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_listing_is_in_byte_order_and_resumes_after_any_name() {
    let scratch = tempdir().unwrap();
    let store = LocalStore::default();
    // `-` sorts before `/`, and `0` after it.
    let names = ["a-1", "a/b/c", "a/b0", "a/d", "a0", "b/e"];
    for name in names.iter().rev() {
        let file = location_in(&scratch, &format!("t/{name}"));
        store.put(&file, "x".into()).await.unwrap();
    }
    let in_sibling_folder = location_in(&scratch, "t2/other");
    store.put(&in_sibling_folder, "x".into()).await.unwrap();

    let folder = location_in(&scratch, "t");
    for skipped in 0..=names.len() {
        let last_skipped = names[..skipped].last().copied();
        let listed = store
            .list(&folder, last_skipped)
            .try_concat()
            .await
            .unwrap();
        let listed_names: Vec<&str> = listed.iter().map(|file| file.name.as_str()).collect();
        assert_eq!(listed_names, names[skipped..]);
    }
}
