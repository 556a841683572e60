//! Finds the tables that are due, and starts an execution for each.

use icepress_stack::functions;

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    functions::serve(functions::dispatch::step).await
}
