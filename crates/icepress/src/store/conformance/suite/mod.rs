//! One check for each promise in the documentation of the `Store` and `Upload` traits.
//!
//! Other crates compile this module too, with `#[path]`, to check their own stores. So it names
//! only public items, and takes them from the root of the crate that it is in.
//!
//! Two promises are not checked: that a write survives a power cut, and that a file over
//! `MAX_WHOLE_FILE_BYTES` is refused, which would take a file of that size.

mod expect;
mod folder;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{join, try_join_all};

use crate::Store;
use expect::{Check, expect, expect_error, expect_not_found, expect_one_winner, require};
use folder::{CONCURRENT_CALLS, Folder};

const DIGITS: &str = "0123456789";
/// More than a store sends or writes at once, so that an upload has several parts.
const LARGE_FILE_BYTES: usize = 9 << 20;
/// The most files that `delete_many` takes. It is also the size of a page of a listing.
const BATCH_FILES: usize = 1000;

/// Names in byte order. A sort by folder would put the names under `a/` before `a-b`.
const ORDERED_NAMES: [&str; 7] = ["Z", "a-b", "a.b", "a/b/c", "a/c", "a0", "é"];

/// Names in byte order, of which some would be the same if a store decoded or tidied them.
const ODD_NAMES: [&str; 10] = [
    "a b",
    "a#b",
    "a%20b",
    "a%2Fb",
    "a&'<b>",
    "a+b",
    "a/b",
    "a?b",
    "t=10:00/b",
    "été",
];

/// A promise that a store did not keep.
#[derive(Debug, PartialEq)]
pub struct BrokenPromise {
    /// The name of the check.
    pub name: &'static str,
    /// What the store did.
    pub evidence: String,
}

/// Runs every check in `root`, which must be empty. The checks leave files there.
pub async fn broken_promises(store: &dyn Store, root: &str) -> Vec<BrokenPromise> {
    macro_rules! checks {
        ($($check:ident,)*) => {
            [$((
                stringify!($check),
                $check(Folder { store, location: format!("{root}/{}", stringify!($check)) })
                    .boxed_local(),
            ),)*]
        };
    }
    let checks = checks![
        whole_files,
        reads_during_a_write,
        ranges,
        empty_range_past_the_end,
        tails,
        missing_files,
        put_new,
        racing_put_new,
        tags,
        put_if,
        racing_put_if,
        uploads,
        aborted_uploads,
        deletes,
        batches_of_deletes,
        listing_order,
        listing_after,
        many_files,
        odd_names,
    ];

    let mut broken = Vec::new();
    for (name, check) in checks {
        if let Err(error) = check.await {
            broken.push(BrokenPromise {
                name,
                evidence: error.to_string(),
            });
        }
    }
    broken
}

async fn whole_files(folder: Folder<'_>) -> Check {
    for content in [DIGITS, "shorter", ""] {
        let file = folder.put("in/a/new/folder", content).await?;
        expect("the content", folder.store.get(&file).await?, content)?;
    }
    Ok(())
}

async fn reads_during_a_write(folder: Folder<'_>) -> Check {
    let file = folder.put("f", "old").await?;
    let new = large_content();

    let write = folder.store.put(&file, new.clone());
    let reads = async {
        let mut contents = Vec::new();
        for _ in 0..CONCURRENT_CALLS {
            contents.push(folder.store.get(&file).await);
        }
        contents
    };
    let (written, contents) = join(write, reads).await;

    written?;
    for content in contents {
        let content = content?;
        require(
            content == "old" || content == new,
            "a reader saw part of a write",
        )?;
    }
    Ok(())
}

async fn ranges(folder: Folder<'_>) -> Check {
    let file = folder.put("f", DIGITS).await?;

    for (range, part) in [
        (0..10, DIGITS),
        (0..1, "0"),
        (3..7, "3456"),
        (9..10, "9"),
        (4..4, ""),
    ] {
        let what = format!("the range {range:?}");
        expect(&what, folder.store.get_range(&file, range).await?, part)?;
    }
    for range in [5..11, 10..11, 20..30] {
        expect_error(folder.store.get_range(&file, range).await, &file)?;
    }
    Ok(())
}

async fn empty_range_past_the_end(folder: Folder<'_>) -> Check {
    let file = folder.put("f", DIGITS).await?;
    expect_error(folder.store.get_range(&file, 20..20).await, &file)
}

async fn tails(folder: Folder<'_>) -> Check {
    let cases = [
        (DIGITS, 0, ""),
        (DIGITS, 3, "789"),
        (DIGITS, 10, DIGITS),
        (DIGITS, 99, DIGITS),
        ("", 3, ""),
    ];
    for (content, length, expected) in cases {
        let file = folder.put("f", content).await?;

        let (tail, size) = folder.store.get_tail(&file, length).await?;

        expect(&format!("the last {length} bytes"), tail, expected)?;
        expect("the size", size, content.len() as u64)?;
    }
    Ok(())
}

async fn missing_files(folder: Folder<'_>) -> Check {
    let file = folder.location_of("missing");
    expect_not_found(folder.store.get(&file).await, &file)?;
    expect_not_found(folder.store.get_range(&file, 0..1).await, &file)?;
    expect_not_found(folder.store.get_tail(&file, 1).await, &file)?;
    expect_not_found(folder.store.get_tagged(&file).await, &file)
}

async fn put_new(folder: Folder<'_>) -> Check {
    let file = folder.location_of("f");

    expect(
        "the first write",
        folder.store.put_new(&file, "first".into()).await?,
        true,
    )?;
    expect(
        "the second write",
        folder.store.put_new(&file, "second".into()).await?,
        false,
    )?;
    expect("the content", folder.store.get(&file).await?, "first")
}

async fn racing_put_new(folder: Folder<'_>) -> Check {
    let file = folder.location_of("f");

    let writes =
        (0..CONCURRENT_CALLS).map(|writer| folder.store.put_new(&file, writer.to_string().into()));
    let outcomes = try_join_all(writes).await?;

    expect_one_winner(&outcomes, folder.store.get(&file).await?)
}

async fn tags(folder: Folder<'_>) -> Check {
    let file = folder.put("f", "old").await?;
    let (content, old_tag) = folder.store.get_tagged(&file).await?;
    expect("the content", content, "old")?;

    let (_, same_tag) = folder.store.get_tagged(&file).await?;
    expect("the tag of an unchanged file", &same_tag, &old_tag)?;

    // The new content has the size of the old, and is written at about the same time.
    folder.put("f", "new").await?;
    let (_, new_tag) = folder.store.get_tagged(&file).await?;
    require(new_tag != old_tag, "the tag did not change with the file")
}

async fn put_if(folder: Folder<'_>) -> Check {
    let store = folder.store;
    let file = folder.put("f", "first").await?;
    let (_, tag) = store.get_tagged(&file).await?;

    expect(
        "a write with the current tag",
        store.put_if(&file, "second".into(), &tag).await?,
        true,
    )?;
    expect(
        "a write with an old tag",
        store.put_if(&file, "third".into(), &tag).await?,
        false,
    )?;
    expect("the content", store.get(&file).await?, "second")?;

    // Either `false` or an error will do for a file that is gone.
    let (_, tag) = store.get_tagged(&file).await?;
    store.delete(&file).await?;
    let outcome = store.put_if(&file, "fourth".into(), &tag).await;
    require(
        !matches!(outcome, Ok(true)),
        "a deleted file still had its tag",
    )?;
    expect_not_found(store.get(&file).await, &file)
}

async fn racing_put_if(folder: Folder<'_>) -> Check {
    let file = folder.put("f", "old").await?;
    let (_, tag) = folder.store.get_tagged(&file).await?;

    let writes = (0..CONCURRENT_CALLS)
        .map(|writer| folder.store.put_if(&file, writer.to_string().into(), &tag));
    let outcomes = try_join_all(writes).await?;

    expect_one_winner(&outcomes, folder.store.get(&file).await?)
}

async fn uploads(folder: Folder<'_>) -> Check {
    for content in [Bytes::new(), DIGITS.into(), large_content()] {
        let file = folder.location_of(&format!("of/{}/bytes", content.len()));
        let third = content.len() / 3;

        let mut upload = folder.store.create(&file).await?;
        upload.write(content.slice(..third)).await?;
        upload.write(Bytes::new()).await?;
        upload.write(content.slice(third..)).await?;
        upload.finish().await?;

        let is_intact = folder.store.get(&file).await? == content;
        require(is_intact, &format!("{file} does not hold what was written"))?;
    }
    Ok(())
}

async fn aborted_uploads(folder: Folder<'_>) -> Check {
    for content in [DIGITS.into(), large_content()] {
        let file = folder.location_of(&content.len().to_string());

        let mut upload = folder.store.create(&file).await?;
        upload.write(content).await?;
        upload.abort().await?;

        expect_not_found(folder.store.get(&file).await, &file)?;
    }
    folder.expect_names(None, &[]).await
}

async fn deletes(folder: Folder<'_>) -> Check {
    let file = folder.put("f", DIGITS).await?;
    folder.put("f2", DIGITS).await?;

    folder.store.delete(&file).await?;
    folder.store.delete(&file).await?;
    folder
        .store
        .delete(&folder.location_of("never/was"))
        .await?;

    expect_not_found(folder.store.get(&file).await, &file)?;
    folder.expect_names(None, &["f2"]).await
}

async fn batches_of_deletes(folder: Folder<'_>) -> Check {
    folder.put_all(&["a", "b", "c"]).await?;

    folder.delete_all(&[]).await?;
    folder.delete_all(&["c", "missing", "a"]).await?;

    folder.expect_names(None, &["b"]).await
}

async fn listing_order(parent: Folder<'_>) -> Check {
    let folder = parent.child("t");
    folder.expect_names(None, &[]).await?;

    // The first two start as the folder's location does, and are not in it.
    parent.put_all(&["t.txt", "t2/f"]).await?;
    for name in ORDERED_NAMES.iter().rev() {
        folder.put(name, name).await?;
    }

    folder.expect_names(None, &ORDERED_NAMES).await?;
    parent
        .child("t/")
        .expect_names(None, &ORDERED_NAMES)
        .await?;
    for file in folder.list(None).await? {
        expect(
            &format!("the size of {}", file.name),
            file.bytes,
            file.name.len() as u64,
        )?;
    }
    Ok(())
}

async fn listing_after(folder: Folder<'_>) -> Check {
    folder.put_all(&ORDERED_NAMES).await?;

    let names_of_no_file = ["", "a", "a/", "a/b", "a/b/d", "ü"];
    for after in ORDERED_NAMES.into_iter().chain(names_of_no_file) {
        let mut expected = ORDERED_NAMES.to_vec();
        expected.retain(|name| *name > after);
        folder.expect_names(Some(after), &expected).await?;
    }
    Ok(())
}

/// Checks a listing of more than one page, and the largest batch of deletes.
async fn many_files(folder: Folder<'_>) -> Check {
    let names: Vec<String> = (0..BATCH_FILES + 2)
        .map(|number| format!("{number:04}"))
        .collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    folder.put_all(&names).await?;

    folder.expect_names(None, &names).await?;
    folder.expect_names(Some(names[0]), &names[1..]).await?;

    let (deleted, kept) = names.split_at(BATCH_FILES);
    folder.delete_all(deleted).await?;
    folder.expect_names(None, kept).await
}

async fn odd_names(folder: Folder<'_>) -> Check {
    folder.put_all(&ODD_NAMES).await?;
    folder.expect_names(None, &ODD_NAMES).await?;

    for (index, name) in ODD_NAMES.into_iter().enumerate() {
        let file = folder.location_of(name);
        expect(
            &format!("the content of {name}"),
            folder.store.get(&file).await?,
            name,
        )?;

        folder.store.delete(&file).await?;
        folder.expect_names(None, &ODD_NAMES[index + 1..]).await?;
    }

    folder.put_all(&ODD_NAMES).await?;
    folder.delete_all(&ODD_NAMES).await?;
    folder.expect_names(None, &[]).await
}

/// Bytes whose pattern has a prime length, so that parts out of order would show.
fn large_content() -> Bytes {
    let pattern: Vec<u8> = (0..251).collect();
    pattern.repeat(LARGE_FILE_BYTES / pattern.len()).into()
}
