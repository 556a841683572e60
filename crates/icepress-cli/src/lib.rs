//! The `icepress` command, for its binary and for the Python package. This is not a public API.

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

use tracing_subscriber::EnvFilter;

use args::Cli;
use output::Exit;

/// Each holds on to some of the memory of the files that it has read.
const DISK_THREADS: usize = 4;

/// Runs the command that these words make, and gives its exit status.
pub fn run(words: Vec<OsString>) -> u8 {
    match tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(DISK_THREADS)
        .enable_all()
        .build()
    {
        Ok(runtime) => runtime.block_on(answer(words)) as u8,
        Err(error) => {
            eprintln!("error: cannot start: {error}");
            Exit::Failed as u8
        }
    }
}

async fn answer(words: Vec<OsString>) -> Exit {
    let cli = match Cli::from_words(&words) {
        Ok(cli) => cli,
        Err(error) => {
            return output::usage_error(&error, words.iter().any(|word| word == "--json"));
        }
    };
    let filter =
        EnvFilter::try_from_env("ICEPRESS_LOG").unwrap_or_else(|_| "off,icepress=warn".into());
    // At their finest, the SDK's logs show the headers of requests, and so their session tokens.
    let quiet = ["aws_sigv4=info", "aws_smithy_runtime=debug"]
        .map(str::parse)
        .into_iter()
        .flatten();
    let filter = if filter.max_level_hint() == Some(tracing::Level::TRACE.into()) {
        quiet.fold(filter, EnvFilter::add_directive)
    } else {
        filter
    };
    let _ = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false)
        .try_init();

    let bar = progress::Bar::new();
    let run = async {
        let session = session::Session::open(&cli.global, bar.listener()).await?;
        tokio::spawn(stop_on_interrupt(session.context.clone()));
        Box::pin(commands::run(&session, &cli.command)).await
    };
    let answer = run.await;
    bar.clear();
    answer
        .unwrap_or_else(|error| output::Answer::of_error(cli.command.table(), error))
        .print(cli.global.json)
}

async fn stop_on_interrupt(context: icepress::Context) {
    if tokio::signal::ctrl_c().await.is_ok() {
        eprintln!("Stopping, and removing unfinished files. Press Ctrl-C again to leave them.");
        context.cancel();
        if tokio::signal::ctrl_c().await.is_ok() {
            std::process::exit(Exit::Failed as i32);
        }
    }
}
