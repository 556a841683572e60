//! What each command does.

use std::path::Path;
use std::sync::Arc;

use icepress::{Catalog, Cleanup, Context, Draft, Error, ErrorKind, Options, Plan, Result, SqliteCatalog};
use icepress_aws::{Aws, GlueCatalog, S3Store};

use crate::args::{Cli, Command, Global, OptionFlags};
use crate::maintain::maintain;
use crate::output::Answer;

pub fn context(global: &Global) -> Context {
    Context::new(Arc::new(
        S3Store::new(Aws::default()).with_kms_key(global.kms_key.clone().filter(|key| !key.is_empty())),
    ))
}

pub async fn run(context: &Context, Cli { command, global }: &Cli) -> Result<Answer> {
    let run_id = context.ambient().uuid().to_string();
    let draft =
        async |table, options| Draft::new(context, open_catalog(global).await?.as_ref(), table, options, &run_id).await;
    let report = match command {
        Command::Demo { dir } => return demo(context, dir.as_deref()).await,
        Command::Maintain { tables, dry_run, options } => {
            let (catalog, state, mut maintained) = (open_catalog(global).await?, state_folder(global)?, Vec::new());
            for table in tables {
                maintained.push(maintain(context, catalog.as_ref(), table, &options.0, &state, dry_run.is_on).await);
            }
            return Ok(Answer::of_maintenance(&maintained));
        }
        Command::Manifests { table, dry_run, options: OptionFlags(options) }
        | Command::Expire { table, dry_run, options: OptionFlags(options) }
        | Command::Orphans { table, dry_run, options: OptionFlags(options) } => {
            let (catalog, state) = (open_catalog(global).await?, state_folder(global)?);
            let cleanup =
                Cleanup::new(context, catalog.as_ref(), table, options, &state, &run_id).with_dry_run(dry_run.is_on);
            return Ok(Answer::of_cleanup(&match command {
                Command::Manifests { .. } => cleanup.manifests().await,
                Command::Expire { .. } => cleanup.expire().await,
                _ => cleanup.orphans().await,
            }));
        }
        Command::Compact { table, dry_run, options } | Command::Plan { table, dry_run, options, .. }
            if dry_run.is_on =>
        {
            draft(table, &options.0).await?.report()
        }
        Command::Compact { table, options, .. } => {
            icepress::compact(context, open_catalog(global).await?.as_ref(), table, &options.0).await?
        }
        Command::Plan { table, out, options, .. } => {
            draft(table, &options.0).await?.store_replacing(context, out).await?.report()
        }
        Command::Rewrite { dir, chunk, dry_run } => {
            let plan = Plan::open(context, dir).await?;
            let chunks = chunk.map_or(0..plan.chunks(), |number| number as usize..number as usize + 1);
            let rewritten =
                if dry_run.is_on { plan.preview_rewrite(chunks).await? } else { plan.rewrite(context, chunks).await? };
            return Ok(Answer::of_rewrite(&rewritten, dry_run.is_on));
        }
        Command::Commit { dir, dry_run } => {
            let (catalog, plan) = (open_catalog(global).await?, Plan::open(context, dir).await?);
            if dry_run.is_on {
                plan.preview_commit(context, catalog.as_ref()).await?
            } else {
                plan.commit(context, catalog.as_ref()).await?
            }
        }
    };
    Ok(Answer::of_report(&report))
}

async fn open_catalog(global: &Global) -> Result<Box<dyn Catalog>> {
    let usage = |problem: &str| {
        Error::new(
            ErrorKind::InvalidInput,
            format!("{problem}: give --catalog or ICEPRESS_CATALOG as `glue` or sqlite:////absolute/catalog.db"),
        )
    };
    match global.catalog.as_deref().map(str::trim).unwrap_or_default() {
        "" => Err(usage("no catalog is named")),
        glue if glue.eq_ignore_ascii_case("glue") => Ok(Box::new(GlueCatalog::new(&Aws::default()).await?)),
        uri if uri.starts_with("sqlite:") || uri.starts_with("jdbc:sqlite:") => {
            Ok(Box::new(SqliteCatalog::open(uri, global.catalog_name.as_deref()).await?))
        }
        // Not echoed, since a URL may hold a password.
        _ => Err(usage("this kind of catalog is not supported")),
    }
}

fn state_folder(global: &Global) -> Result<String> {
    let default = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("icepress").to_str()?.to_owned());
    let folder = global.state.clone().filter(|folder| !folder.is_empty()).or_else(default);
    folder.ok_or_else(|| {
        Error::new(ErrorKind::InvalidInput, "this user has no state directory: give --state or ICEPRESS_STATE")
    })
}

async fn demo(context: &Context, kept: Option<&Path>) -> Result<Answer> {
    let scratch = tempfile::Builder::new().prefix("icepress-demo-").tempdir();
    let scratch =
        scratch.map_err(|error| Error::new(ErrorKind::Other, format!("cannot make a scratch folder: {error}")))?;
    let folder = kept.unwrap_or(scratch.path());
    eprintln!("Writing a table of small files, as a streaming writer would, in {}", folder.display());
    let (catalog, table) = icepress::create_demo_table(context, folder).await?;
    let state = folder.join("state").display().to_string();
    let answer =
        Answer::of_maintenance(&[maintain(context, &catalog, &table, &Options::default(), &state, false).await]);
    Ok(answer.with_note(&match kept.and_then(|folder| std::path::absolute(folder.join("catalog.db")).ok()) {
        Some(path) => format!("The table is {table} in the catalog sqlite:///{}", path.display()),
        None => "The scratch warehouse has been removed. To keep one, give --dir.".to_owned(),
    }))
}
