//! Takes one step of a table's clean-up.

use icepress_aws::stack;

#[tokio::main]
async fn main() -> Result<(), lambda_runtime::Error> {
    stack::serve(stack::vacuum::step).await
}
