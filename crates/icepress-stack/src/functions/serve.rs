//! The loop that answers Lambda's invocations.

use icepress::{Error, ErrorKind};
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing_subscriber::EnvFilter;

use super::fault::Fault;
use super::stack::Stack;

/// Answers a function's invocations with `step`, until Lambda stops the process.
pub async fn serve<Event, Reply>(
    step: impl AsyncFn(Stack, Event) -> Result<Reply, Fault>,
) -> Result<(), lambda_runtime::Error>
where
    Event: DeserializeOwned,
    Reply: Serialize,
{
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,icepress=info".into());
    tracing_subscriber::fmt()
        .json()
        .with_env_filter(filter)
        .without_time()
        .init();

    let stack = Stack::from_environment().await?;
    let handle = async |event: LambdaEvent<serde_json::Value>| {
        let deadline_ms = event.context.deadline as i64;
        let stack = stack.for_invocation(deadline_ms, event.context.env_config.memory);

        let outcome = match serde_json::from_value(event.payload) {
            Ok(event) => Box::pin(step(stack, event)).await,
            Err(error) => {
                let message = format!("the event is not one that the state machine sends: {error}");
                Err(Error::new(ErrorKind::InvalidInput, message).into())
            }
        };
        outcome.map_err(|Fault { name, message }| {
            tracing::error!(error = name, "{message}");
            Diagnostic {
                error_type: name.to_owned(),
                error_message: message,
            }
        })
    };
    lambda_runtime::run(service_fn(&handle)).await
}
