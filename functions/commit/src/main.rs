//! Turns a round's results into one snapshot.

use icepress_aws::stack;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    stack::serve(stack::commit::step).await
}
