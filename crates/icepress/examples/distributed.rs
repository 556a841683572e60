//! Plans a compaction, rewrites its chunks apart from each other, and commits once.

use std::sync::Arc;

use icepress::distributed::{Chunk, ChunkResult};
use icepress::{Context, LocalStore, Options, Status, Table};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Rewrites one chunk. A worker could run on any machine that reaches the table's files.
async fn worker(message: String) -> Result<String, Failure> {
    let context = Context::new(Arc::new(LocalStore::default()));
    let chunk: Chunk = serde_json::from_str(&message)?;
    let result = chunk.rewrite(&context).await?;
    Ok(serde_json::to_string(&result)?)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let context = Context::new(Arc::new(LocalStore::default()));
    let folder = tempfile::tempdir()?;
    let (catalog, name) = icepress::create_demo_table(&context, folder.path()).await?;
    let table = Table::open(context, Arc::new(catalog), &name.to_string()).await?;

    let plan = table.plan(&Options::default()).await?;
    let mut workers = Vec::new();
    for chunk in plan.chunks() {
        let message = serde_json::to_string(&chunk)?;
        workers.push(tokio::spawn(worker(message)));
    }

    let mut results = Vec::new();
    let mut files_written = 0;
    for worker in workers {
        let reply = worker.await??;
        let result: ChunkResult = serde_json::from_str(&reply)?;
        files_written += result.files().len();
        results.push(result);
    }

    let report = table.commit(&plan, &results).await?;
    println!("{}", report.message);
    assert_eq!(report.status, Status::Committed);
    assert_eq!(report.files_written as usize, files_written);
    Ok(())
}
