//! The `icepress` command.

mod args;
mod commands;
mod maintain;
mod output;
mod progress;

use std::process::ExitCode;

use clap::Parser;

use args::Cli;
use output::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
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
    let context = commands::context(&cli.global).with_progress(bar.listener());
    let stop = context.clone();
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            eprintln!("Stopping, and removing unfinished files. Press Ctrl-C again to leave them.");
            stop.cancel();
            if tokio::signal::ctrl_c().await.is_ok() {
                std::process::exit(Exit::Failed as i32);
            }
        }
    });
    let answer = commands::run(&context, &cli).await;
    bar.clear();
    answer.unwrap_or_else(|error| output::Answer::of_error(cli.command.table(), error)).print(cli.global.json).into()
}
