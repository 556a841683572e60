//! The commands and the flags of the command line.
//!
//! clap turns the doc comments of the types that it derives for, and of their fields, into the help
//! text. So notes on those types are plain comments. [`option_flags`] makes the flags that set
//! [`icepress::Options`], [`groups`] has the flags of the larger commands, and [`help`] the
//! examples.

mod groups;
mod help;
mod option_flags;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use icepress::TableName;

pub use groups::{DryRun, InspectArgs, MaintainArgs, PauseFlags, RunArgs, Tables, non_blank};
use help::Length;
pub use option_flags::OptionFlags;
use option_flags::{
    COMPACT, ERASE, EXPIRE, EXPIRE_ROWS, MANIFESTS, ORPHANS, PLAN, RECOMPRESS, STATISTICS, TAG,
};

const INSPECT_USAGE: &str =
    "icepress inspect [OPTIONS] <TABLE>...\n       icepress inspect [OPTIONS] --stack <NAME>";

/// Keeps Apache Iceberg tables fast and small, with no cluster.
#[derive(Parser)]
#[command(name = "icepress", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Global options")]
    pub global: Global,
}

// The flags that every command takes.
#[derive(Args)]
pub struct Global {
    /// `glue`, a REST catalog's URL, a table bucket's ARN, postgresql://host/database,
    /// sqlite:////absolute/catalog.db, or a name in .pyiceberg.yaml
    #[arg(long, global = true, env = "ICEPRESS_CATALOG", hide_env_values = true)]
    pub catalog: Option<String>,
    /// Which catalog, if an SQL database holds several
    #[arg(long, global = true, value_name = "NAME")]
    pub catalog_name: Option<String>,
    /// A setting of the catalog or of its storage, such as warehouse=lake. Secrets are better kept
    /// in ICEPRESS_CATALOG_CREDENTIAL, ICEPRESS_CATALOG_TOKEN or PGPASSWORD
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub catalog_property: Vec<String>,
    /// The account that owns the Glue catalog, if it is not yours
    #[arg(long, global = true, env = "ICEPRESS_CATALOG_ID", value_name = "ID")]
    pub catalog_id: Option<String>,
    /// Take the catalog, the state folder and the policy from this deployed stack
    #[arg(long, global = true, env = "ICEPRESS_STACK", value_name = "NAME")]
    pub stack: Option<String>,
    /// The AWS region of the stack, of Glue and of S3 [default: the AWS CLI's]
    #[arg(long, global = true, value_name = "NAME")]
    pub region: Option<String>,
    /// The policy file [default: policy.toml in the state folder, if it is there]
    #[arg(long, global = true, env = "ICEPRESS_POLICY", value_name = "FILE")]
    pub policy: Option<String>,
    /// The state folder [default: the user's state directory]
    #[arg(long, global = true, env = "ICEPRESS_STATE", value_name = "DIR")]
    pub state: Option<String>,
    /// Encrypt what is written to S3 with this KMS key
    #[arg(long, global = true, env = "ICEPRESS_KMS_KEY", value_name = "ID")]
    pub kms_key: Option<String>,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a fragmented table in a scratch warehouse, maintain it, and show before and after
    Demo {
        /// Keep the warehouse in this folder
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Show which tables hurt and why, and what the next run would do
    #[command(override_usage = INSPECT_USAGE)]
    Inspect(InspectArgs),
    /// Do what is due: compact, merge manifests, expire snapshots, remove orphans, and the steps
    /// that are switched on
    #[command(mut_arg("patterns", required))]
    Maintain(MaintainArgs),
    /// Have a deployed stack maintain tables now, and follow its executions
    #[command(mut_arg("patterns", required))]
    Run(RunArgs),
    /// Reverse a table's latest compaction, and pause the table
    Undo {
        /// db.name
        table: TableName,
        /// Reverse this run: its snapshot as `history` shows it, its id or its execution
        #[arg(long, value_name = "ID")]
        run: Option<String>,
        /// The branch that was compacted [default: main]
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Check, without writing anything, that tables can be maintained safely
    Doctor {
        #[command(flatten)]
        tables: Tables,
    },
    /// List tables, with their state and their last run
    Status {
        #[command(flatten)]
        tables: Tables,
        /// Exit with 1 while a table is suspended, overdue or unreadable
        #[arg(long)]
        check: bool,
        /// How long a table may be due before it is overdue [default: 24h]
        #[arg(long, value_name = "AGE", value_parser = groups::age)]
        overdue_after: Option<Duration>,
    },
    /// Show the latest runs
    History {
        #[command(flatten)]
        tables: Tables,
        /// How many of each table
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Stop all work on tables, even runs that are under way
    #[command(mut_arg("patterns", required))]
    Pause {
        #[command(flatten)]
        tables: Tables,
        #[command(flatten)]
        flags: PauseFlags,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Let work go on, on tables that are paused or suspended
    #[command(mut_arg("patterns", required))]
    Resume {
        #[command(flatten)]
        tables: Tables,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Check, upload or show the policy
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Rewrite a table's small files, and those with many deletes, as few large ones
    Compact {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        /// Start another engine's job, and return at once
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        options: OptionFlags<COMPACT>,
    },
    /// Plan a compaction, for `rewrite` and `commit` to carry out on any machine
    Plan {
        /// db.name
        table: TableName,
        /// The folder for the plan, on disk or in S3
        #[arg(long, value_name = "DIR")]
        out: String,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<PLAN>,
    },
    /// Write the new files of a plan's chunks
    Rewrite {
        /// The plan's folder
        dir: String,
        /// Only this chunk, counted from 0 [default: every chunk not yet done]
        #[arg(long, value_name = "N")]
        chunk: Option<u32>,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Commit a plan's rewritten chunks as one snapshot
    Commit {
        /// The plan's folder
        dir: String,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Expire old snapshots, and delete the files that only they needed
    Expire {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<EXPIRE>,
    },
    /// Delete old files in a table's location that no snapshot needs
    Orphans {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<ORPHANS>,
    },
    /// Merge small manifests
    Manifests {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<MANIFESTS>,
    },
    /// Remove the rows that are past their retention
    ExpireRows {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<EXPIRE_ROWS>,
    },
    /// Rewrite the files that hold deleted rows, and report where those are still stored
    Erase {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<ERASE>,
    },
    /// Tag the current snapshot as a restore point
    Tag {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<TAG>,
    },
    /// Compress quiet partitions harder, where that pays
    Recompress {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<RECOMPRESS>,
    },
    /// Count each column's distinct values, for query planners
    Statistics {
        /// db.name
        table: TableName,
        #[command(flatten)]
        dry_run: DryRun,
        #[command(flatten)]
        options: OptionFlags<STATISTICS>,
    },
    /// Print a script with which a shell completes commands and flags
    Completions { shell: Shell },
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Check a policy file
    Check { file: String },
    /// Check a policy file, and store it in the state folder
    Upload {
        file: String,
        #[command(flatten)]
        dry_run: DryRun,
    },
    /// Print the policy that is in force
    Show,
}

impl Cli {
    /// Reads a command line, given without the program's name.
    ///
    /// A stack names the catalog and the state folder, so to type another beside it is an error:
    /// the command would otherwise act on tables that were not meant.
    pub fn from_words(words: &[OsString]) -> Result<Self, clap::Error> {
        let program = OsString::from("icepress");
        let command_line = std::iter::once(&program).chain(words);

        let length = if words.is_empty() || words.iter().any(|word| word == "-h") {
            Length::Short
        } else {
            Length::Full
        };
        let mut command = help::describe(Self::command(), length);
        let matches = command.try_get_matches_from_mut(command_line)?;
        let cli = Self::from_arg_matches(&matches).map_err(|error| error.format(&mut command))?;

        if let Some(stack) = non_blank(&cli.global.stack)
            && let Some(flag) = cli.global.flag_against_stack(&matches)
        {
            let message = format!(
                "{flag} cannot be used with the stack {stack}, which has its own catalog and state \
                 folder: leave it out, or leave out --stack and unset ICEPRESS_STACK"
            );
            return Err(command.error(ErrorKind::ArgumentConflict, message));
        }
        if let Command::Inspect(args) = &cli.command
            && args.targets.is_empty()
            && non_blank(&cli.global.stack).is_none()
        {
            let message = "inspect needs a <TABLE>, such as sales.orders, or '*' for all";
            return Err(command.error(ErrorKind::MissingRequiredArgument, message));
        }
        Ok(cli)
    }
}

impl Global {
    /// Names a typed flag that a stack would override. A value that comes from the environment just
    /// gives way to the stack.
    fn flag_against_stack(&self, matches: &ArgMatches) -> Option<&'static str> {
        let is_typed = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        let is_other_catalog = non_blank(&self.catalog).is_some_and(|catalog| !is_glue(&catalog));
        let mut properties = self.catalog_property.iter();

        if is_typed("catalog") && is_other_catalog {
            Some("--catalog")
        } else if is_typed("state") && non_blank(&self.state).is_some() {
            Some("--state")
        } else if properties.any(|property| names_other_catalog(property)) {
            Some("a --catalog-property that names a catalog")
        } else {
            None
        }
    }
}

impl Command {
    /// The table, if the command is one that takes exactly one.
    pub fn table(&self) -> Option<&TableName> {
        match self {
            Self::Compact { table, .. }
            | Self::Plan { table, .. }
            | Self::Undo { table, .. }
            | Self::Expire { table, .. }
            | Self::Orphans { table, .. }
            | Self::ExpireRows { table, .. }
            | Self::Erase { table, .. }
            | Self::Tag { table, .. }
            | Self::Recompress { table, .. }
            | Self::Statistics { table, .. }
            | Self::Manifests { table, .. } => Some(table),
            _ => None,
        }
    }
}

fn required(argument: Arg) -> Arg {
    argument.required(true)
}

fn is_glue(catalog: &str) -> bool {
    catalog.trim().eq_ignore_ascii_case("glue")
}

/// Whether a `KEY=VALUE` property names a catalog that is not Glue.
fn names_other_catalog(property: &str) -> bool {
    let Some((key, value)) = property.split_once('=') else {
        return false;
    };
    match key.trim() {
        "uri" => true,
        "type" => !is_glue(value),
        _ => false,
    }
}
