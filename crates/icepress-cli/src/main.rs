//! The `icepress` command.

mod allocator;
mod args;
mod commands;
mod inspect;
mod maintain;
mod output;
mod page;
mod progress;
mod session;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use args::Cli;
use output::Exit;

/// Each holds on to some of the memory of the files that it has read.
const DISK_THREADS: usize = 8;

fn main() -> ExitCode {
    allocator::return_memory_promptly();
    match tokio::runtime::Builder::new_multi_thread().max_blocking_threads(DISK_THREADS).enable_all().build() {
        Ok(runtime) => runtime.block_on(run()),
        Err(error) => {
            eprintln!("error: cannot start: {error}");
            Exit::Failed.into()
        }
    }
}

async fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return output::usage_error(&error).into(),
    };
    let filter =
        tracing_subscriber::EnvFilter::try_from_env("ICEPRESS_LOG").unwrap_or_else(|_| "off,icepress=warn".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false)
        .init();

    let bar = progress::Bar::new();
    let run = async {
        let session = session::Session::open(&cli.global, bar.listener()).await?;
        tokio::spawn(stop_on_interrupt(session.context.clone()));
        Box::pin(commands::run(&session, &cli.command)).await
    };
    let answer = run.await;
    bar.clear();
    answer.unwrap_or_else(|error| output::Answer::of_error(cli.command.table(), error)).print(cli.global.json).into()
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
