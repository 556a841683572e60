//! Takes one step of a table's clean-up.

use icepress_stack::functions;

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    functions::serve(functions::vacuum::step).await
}
