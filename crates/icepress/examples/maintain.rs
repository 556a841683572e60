//! Maintains a table in one process, with progress, and stops cleanly on Ctrl-C.

use std::sync::Arc;

use icepress::{Context, LocalStore, Options, Progress, Status, Table};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Context::new(Arc::new(LocalStore::default())).with_progress(|progress| {
        if let Progress::Started(bytes) = progress {
            println!("Rewriting {bytes} bytes");
        }
    });
    let stopper = context.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| stopper.cancel()) });

    // For a table of your own: SqliteCatalog::open("sqlite:////lake/catalog.db", None).await?
    let folder = tempfile::tempdir()?;
    let (catalog, name) = icepress::create_demo_table(&context, folder.path()).await?;
    let state = folder.path().join("state").display().to_string();
    let table = Table::open(context, Arc::new(catalog), &name.to_string())
        .await?
        .with_state(&state);

    let mut options = Options::default();
    options.set("expire-older-than", "0s")?;
    let before = table.inspect(&options).await?;
    let report = table.compact(&options).await?;
    assert_eq!(report.status, Status::Committed, "{}", report.message);
    for report in [
        table.rewrite_manifests(&options).await,
        table.expire(&options).await,
        table.remove_orphans(&options).await,
    ] {
        assert!(report.failures.is_empty(), "{}", report.message);
        println!("{}", report.message);
    }

    let after = table.inspect(&options).await?;
    println!(
        "{} files in {} snapshots became {} in {}",
        before.files, before.snapshots.count, after.files, after.snapshots.count
    );
    assert!(after.rows == before.rows && after.files < before.files && after.snapshots.count == 1);
    Ok(())
}
