//! Runs `maintain` on a table on local disk as if it were another time, and counts its requests.
//! The benchmark's `month` scenario lets a month go by with it.
//!
//! ```text
//! maintain_at CATALOG TABLE STATE_FOLDER NOW_MS [OPTION=VALUE ...]
//! ```
//!
//! It prints one JSON object, with the run's `report` and its `requests`.

mod counting;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use clap::Parser;
use icepress::{Ambient, Context, LocalStore, Options, Result, SqliteCatalog, Table};
use serde_json::json;

use counting::{Counted, Counter};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    /// Such as sqlite:////data/catalog.db
    catalog: String,
    table: String,
    state_folder: String,
    /// The time of the run, in milliseconds since the Unix epoch
    now_ms: i64,
    /// Such as rules=spark
    #[arg(value_parser = parse_option)]
    options: Vec<(String, String)>,
}

/// The real clock, set to another time.
struct ShiftedClock {
    real: Context,
    shift_ms: i64,
}

#[async_trait]
impl Ambient for ShiftedClock {
    fn now_ms(&self) -> i64 {
        self.real.ambient().now_ms() + self.shift_ms
    }

    async fn sleep(&self, duration: Duration) {
        self.real.ambient().sleep(duration).await;
    }

    fn uuid(&self) -> uuid::Uuid {
        self.real.ambient().uuid()
    }
}

fn parse_option(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it has no equals sign")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut options = Options::default();
    for (name, value) in &arguments.options {
        options.set(name, value)?;
    }

    let real = Context::new(Arc::new(LocalStore::default()));
    let shift_ms = arguments.now_ms - real.ambient().now_ms();
    let clock = ShiftedClock { real, shift_ms };

    let counter = Counter::default();
    let store = Counted::new(LocalStore::default(), &counter);
    let catalog = SqliteCatalog::open(&arguments.catalog, None).await?;
    let catalog = Counted::new(catalog, &counter);
    let context = Context::new(Arc::new(store)).with_ambient(Arc::new(clock));

    let table = Table::open(context, Arc::new(catalog), &arguments.table).await?;
    let table = table.with_state(&arguments.state_folder);
    let report = table.maintain(&options).await?;
    println!("{}", json!({"report": report, "requests": counter.total()}));
    Ok(())
}
