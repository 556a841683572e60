//! Starts a run, turns a snapshot into chunks for each of its rounds, and ends it.

use icepress_aws::stack;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    stack::serve(stack::plan::step).await
}
