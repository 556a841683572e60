//! The `icepress` command, for its binary and for the Python package. This is not a public API.
//!
//! [`run`] parses the command line with `args`, and opens a `session`, which holds the catalog and
//! the state folder. `commands` then picks the code for the command. That code gives an answer,
//! which `output` prints and turns into an exit status.

mod args;
mod backend;
mod commands;
mod inspect;
mod maintain;
mod manual_run;
mod output;
mod page;
mod plan_steps;
mod policy;
mod progress;
mod session;
mod watch;

use std::ffi::OsString;

use icepress::{Context, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use args::Cli;
use output::{Answer, Exit, Format};
use progress::Bar;
use session::Session;

/// The threads that read and write local files. They are few, because each holds on to some of the
/// memory of the files that it has read.
const DISK_THREADS: usize = 4;

const LOG_VARIABLE: &str = "ICEPRESS_LOG";
const DEFAULT_LOG_FILTER: &str = "off,icepress=warn";
/// At their finest, the SDK's logs show the headers of requests, and so their session tokens.
/// These directives keep the logs coarser than that.
const SDK_LOG_LIMITS: [&str; 2] = ["aws_sigv4=info", "aws_smithy_runtime=debug"];

/// Runs the command that these words make, and gives its exit status.
pub fn run(words: Vec<OsString>) -> u8 {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(DISK_THREADS)
        .enable_all()
        .build();
    let exit = match runtime {
        Ok(runtime) => runtime.block_on(run_and_print(words)),
        Err(error) => {
            eprintln!("error: cannot start: {error}");
            Exit::Failed
        }
    };
    exit as u8
}

async fn run_and_print(words: Vec<OsString>) -> Exit {
    let cli = match Cli::from_words(&words) {
        Ok(cli) => cli,
        Err(error) => {
            // The words could not be parsed, so the flag is looked for as it is spelt.
            let wants_json = words.iter().any(|word| word == "--json");
            return output::usage_error(&error, Format::json_if(wants_json));
        }
    };
    start_logging();

    let bar = Bar::new();
    let result = run_command(&cli, &bar).await;
    bar.clear();

    let answer = match result {
        Ok(answer) => answer,
        Err(error) => Answer::of_error(cli.command.table(), error),
    };
    answer.print(Format::json_if(cli.global.json))
}

async fn run_command(cli: &Cli, bar: &Bar) -> Result<Answer> {
    let session = Session::open(&cli.global, bar.listener()).await?;
    tokio::spawn(stop_on_interrupt(session.context.clone()));
    Box::pin(commands::run(&session, &cli.command)).await
}

/// Sends the logs that [`LOG_VARIABLE`] asks for to standard error.
fn start_logging() {
    let mut filter = match EnvFilter::try_from_env(LOG_VARIABLE) {
        Ok(filter) => filter,
        Err(_) => EnvFilter::new(DEFAULT_LOG_FILTER),
    };
    if filter.max_level_hint() == Some(LevelFilter::TRACE) {
        for limit in SDK_LOG_LIMITS {
            if let Ok(directive) = limit.parse() {
                filter = filter.add_directive(directive);
            }
        }
    }

    // This fails if the process has a subscriber already, which then stays.
    let _ = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false)
        .try_init();
}

/// Asks the work to stop at the first Ctrl-C, and ends the process at the second.
async fn stop_on_interrupt(context: Context) {
    if tokio::signal::ctrl_c().await.is_err() {
        return;
    }
    eprintln!("Stopping, and removing unfinished files. Press Ctrl-C again to leave them.");
    context.cancel();

    if tokio::signal::ctrl_c().await.is_ok() {
        std::process::exit(Exit::Failed as i32);
    }
}
