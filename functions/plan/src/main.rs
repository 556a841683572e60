//! Starts a run, turns a snapshot into chunks for each of its rounds, and ends it.

use icepress_stack::functions;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    functions::serve(functions::plan::step).await
}
