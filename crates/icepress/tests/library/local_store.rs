use futures::TryStreamExt;
use icepress::{ErrorKind, LocalStore, Store};

fn scratch() -> (tempfile::TempDir, String, LocalStore) {
    let folder = tempfile::tempdir().unwrap();
    let location = format!("file://{}", folder.path().display());
    (folder, location, LocalStore::default())
}

#[tokio::test]
async fn ranges_are_exact_and_errors_name_the_file() {
    let (_folder, root, store) = scratch();
    let file = format!("{root}/a=%2F+b/f");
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
    let (_folder, root, store) = scratch();
    let file = format!("{root}/result.json");
    let attempts = (0..16).map(|number| store.put_new(&file, number.to_string().into()));
    let wins = futures::future::try_join_all(attempts).await.unwrap();
    let winners: Vec<_> = (0..16)
        .filter(|&number| wins[number])
        .map(|number| number.to_string())
        .collect();
    assert_eq!(
        winners,
        [str::from_utf8(&store.get(&file).await.unwrap()).unwrap()]
    );
}

#[tokio::test]
async fn an_aborted_upload_leaves_nothing() {
    let (folder, root, store) = scratch();
    let mut upload = store.create(&format!("{root}/f")).await.unwrap();
    upload.write("half".into()).await.unwrap();
    upload.abort().await.unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_listing_is_in_byte_order_and_resumes_after_any_name() {
    let (_folder, root, store) = scratch();
    // `-` sorts before `/`, and `0` after it.
    let names = ["a-1", "a/b/c", "a/b0", "a/d", "a0", "b/e"];
    for name in names
        .iter()
        .rev()
        .map(|name| format!("t/{name}"))
        .chain(["t2/other".to_owned()])
    {
        store
            .put(&format!("{root}/{name}"), "x".into())
            .await
            .unwrap();
    }
    let folder = format!("{root}/t");
    for skipped in 0..=names.len() {
        let listed = store
            .list(&folder, skipped.checked_sub(1).map(|last| names[last]))
            .try_concat()
            .await
            .unwrap();
        assert_eq!(
            listed
                .iter()
                .map(|file| file.name.as_str())
                .collect::<Vec<_>>(),
            names[skipped..]
        );
    }
}
