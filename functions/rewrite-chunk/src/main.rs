//! Turns chunks into new files and results.

use icepress_aws::stack;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    stack::serve(stack::rewrite::step).await
}
