//! Checks that a cloud's store, or a compatible one, keeps the promises of the `Store` trait.
//!
//! Usage: `store_conformance s3://bucket/an/empty/folder [KEY=VALUE ...]`
//!
//! The folder may be in Google Cloud Storage or Azure too. The pairs are catalog properties, such
//! as `gcs.service.host`. The program prints one line for each promise that is broken, and then
//! fails if there was any. It leaves files in the folder.

#[path = "../../icepress/src/store/conformance/suite/mod.rs"]
mod suite;

use std::process::ExitCode;

use futures::TryStreamExt;
// The suite takes these four from here.
use icepress::{ErrorKind, Listed, Result, Store};
use icepress_aws::{Aws, Properties, S3Store};

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let Some(folder) = std::env::args().nth(1) else {
        eprintln!("usage: store_conformance s3://bucket/an/empty/folder [KEY=VALUE ...]");
        return Ok(ExitCode::FAILURE);
    };
    let mut properties = Properties::default();
    for pair in std::env::args().skip(2) {
        let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
        properties = properties.with(key, value);
    }
    let aws = Aws::with_properties(properties);
    let store = S3Store::new(aws.clone()).with_other_clouds(&aws);

    let first_page = store.list(&folder, None).try_next().await?;
    if first_page.is_some_and(|files| !files.is_empty()) {
        eprintln!("{folder} is not empty, and the checks overwrite and delete files");
        return Ok(ExitCode::FAILURE);
    }

    let broken = suite::broken_promises(&store, folder.trim_end_matches('/')).await;
    for promise in &broken {
        println!("{}: {}", promise.name, promise.evidence);
    }
    if broken.is_empty() {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::FAILURE)
    }
}
