//! Finds the tables that are due, and starts an execution for each.

use icepress_aws::stack;

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    stack::serve(stack::dispatch::step).await
}
