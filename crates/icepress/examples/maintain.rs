//! Maintains a table in one process, with progress, and stops cleanly on Ctrl-C.

use std::sync::Arc;

use icepress::{Context, LocalStore, Options, Progress, Status, Table};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = Arc::new(LocalStore::default());
    let context = Context::new(store).with_progress(|progress| {
        if let Progress::Started(bytes) = progress {
            println!("Rewriting {bytes} bytes");
        }
    });

    let context_to_cancel = context.clone();
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            context_to_cancel.cancel();
        }
    });

    // For a table of your own: SqliteCatalog::open("sqlite:////lake/catalog.db", None).await?
    let folder = tempfile::tempdir()?;
    let (catalog, name) = icepress::create_demo_table(&context, folder.path()).await?;
    let state_folder = folder.path().join("state").display().to_string();
    let table = Table::open(context, Arc::new(catalog), &name.to_string())
        .await?
        .with_state(&state_folder);
    let before = table.inspect(&Options::default()).await?;

    let mut options = Options::default();
    options.set("expire-older-than", "0s")?;

    let report = table.maintain(&options).await?;
    if report.status != Status::Done {
        return Err(report.message.into());
    }
    for cleanup in report.cleanups.reports() {
        println!("{}", cleanup.message);
    }

    let after = table.inspect(&Options::default()).await?;
    println!(
        "{} files in {} snapshots became {} in {}",
        before.files, before.snapshots.count, after.files, after.snapshots.count
    );
    assert_eq!(after.rows, before.rows);
    assert!(after.files < before.files);
    assert_eq!(after.snapshots.count, 1);
    Ok(())
}
