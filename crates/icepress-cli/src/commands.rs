//! Hands each command to the module that does its work.

use icepress::Result;

use crate::args::Command;
use crate::backend::Waiting;
use crate::manual_run::ManualRun;
use crate::output::Answer;
use crate::session::Session;
use crate::watch::PauseChange;
use crate::{inspect, maintain, plan_steps, policy, watch};

pub async fn run(session: &Session<'_>, command: &Command) -> Result<Answer> {
    match command {
        Command::Demo { dir } => maintain::demo(session, dir.as_deref()).await,
        Command::Maintain {
            tables,
            dry_run,
            options,
        } => maintain::maintain(session, tables, &options.0, dry_run.is_on).await,

        Command::Compact {
            table,
            dry_run,
            no_wait,
            options,
        } => {
            let waiting = if *no_wait {
                Waiting::UntilStarted
            } else {
                Waiting::UntilDone
            };
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.compact(waiting).await)
        }
        Command::Manifests {
            table,
            dry_run,
            options,
        } => {
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.clean_up(async |steps| steps.manifests().await).await)
        }
        Command::Expire {
            table,
            dry_run,
            options,
        } => {
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.clean_up(async |steps| steps.expire().await).await)
        }
        Command::Orphans {
            table,
            dry_run,
            options,
        } => {
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.clean_up(async |steps| steps.orphans().await).await)
        }

        Command::ExpireRows {
            table,
            dry_run,
            options,
        } => {
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.clean_up(async |steps| steps.expire_rows().await).await)
        }
        Command::Erase {
            table,
            dry_run,
            options,
        } => {
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.clean_up(async |steps| steps.erase().await).await)
        }
        Command::Tag {
            table,
            dry_run,
            options,
        } => {
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.clean_up(async |steps| steps.tag().await).await)
        }
        Command::Recompress {
            table,
            dry_run,
            options,
        } => {
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.clean_up(async |steps| steps.recompress().await).await)
        }
        Command::Statistics {
            table,
            dry_run,
            options,
        } => {
            let run = ManualRun::start(session, table, &options.0, dry_run.is_on).await?;
            Ok(run.clean_up(async |steps| steps.statistics().await).await)
        }
        Command::Plan {
            table,
            out,
            dry_run,
            options,
        } => plan_steps::plan(session, table, &options.0, out, dry_run.is_on).await,
        Command::Rewrite {
            dir,
            chunk,
            dry_run,
        } => {
            let chunk = chunk.map(|number| number as usize);
            plan_steps::rewrite(session, dir, chunk, dry_run.is_on).await
        }
        Command::Commit { dir, dry_run } => plan_steps::commit(session, dir, dry_run.is_on).await,

        Command::Inspect {
            tables,
            html,
            options,
        } => inspect::run(session, tables, &options.0, html.as_deref()).await,
        Command::Doctor { tables } => watch::doctor(session, tables).await,
        Command::Status { tables } => watch::status(session, tables).await,
        Command::History { tables, limit } => watch::history(session, tables, *limit).await,
        Command::Pause { tables, dry_run } => {
            watch::change_pause(session, tables, PauseChange::Pause, dry_run.is_on).await
        }
        Command::Resume { tables, dry_run } => {
            watch::change_pause(session, tables, PauseChange::Resume, dry_run.is_on).await
        }
        Command::Policy(command) => policy::run(session, command).await,
    }
}
