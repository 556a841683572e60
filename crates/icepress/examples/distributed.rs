//! Plans a compaction, rewrites its chunks apart from each other, and commits once.

use std::sync::Arc;

use icepress::distributed::{Chunk, ChunkResult};
use icepress::{Context, LocalStore, Options, Status, Table};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// This could run on any machine that reaches the table's files.
async fn worker(message: String) -> Result<String, Failure> {
    let chunk: Chunk = serde_json::from_str(&message)?;
    let result = chunk
        .rewrite(&Context::new(Arc::new(LocalStore::default())))
        .await?;
    Ok(serde_json::to_string(&result)?)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let (context, folder) = (
        Context::new(Arc::new(LocalStore::default())),
        tempfile::tempdir()?,
    );
    let (catalog, name) = icepress::create_demo_table(&context, folder.path()).await?;
    let table = Table::open(context, Arc::new(catalog), &name.to_string()).await?;

    let plan = table.plan(&Options::default()).await?;
    let mut workers = Vec::new();
    for chunk in plan.chunks() {
        workers.push(tokio::spawn(worker(serde_json::to_string(&chunk)?)));
    }
    let mut results = Vec::<ChunkResult>::new();
    for worker in workers {
        results.push(serde_json::from_str(&worker.await??)?);
    }

    let report = table.commit(&plan, &results).await?;
    println!("{}", report.message);
    assert_eq!(report.status, Status::Committed);
    assert_eq!(
        report.files_written as usize,
        results
            .iter()
            .map(|result| result.files().len())
            .sum::<usize>()
    );
    Ok(())
}
