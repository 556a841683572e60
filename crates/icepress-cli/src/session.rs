//! What the global options name: the store, the catalog, the state folder and the policy.

use std::cell::RefCell;
use std::sync::Arc;

use icepress::maintenance::{
    LoadedTable, MaintenanceState, Pattern, PolicySource, Selection, default_state_folder,
};
use icepress::{Catalog, Context, Error, ErrorKind, Mode, Policy, Properties, Result, TableName};
use serde_json::json;
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use crate::args::{Global, Tables, non_blank};
use crate::backend::Backend;
use crate::connection;
use crate::output::{Answer, Format};
use crate::progress::Bar;
use crate::stop::{Stop, WatchedCatalog, WatchedStore};

/// The most misspelt tables for which a command looks for what was meant.
const MAX_SUGGESTIONS: usize = 3;

/// What every command works with.
pub struct Session<'a> {
    global: &'a Global,
    bar: &'a Bar,
    properties: Properties,
    catalog: OnceCell<Arc<dyn Catalog>>,
    /// The names and patterns that the command was given, and for which it found no table.
    unmatched: RefCell<Vec<Pattern>>,
    /// A sentence on each table that the command has read, and that the stack cannot maintain.
    uncovered: RefCell<Vec<String>>,
    /// Held while a large table is worked on.
    large_table: Mutex<()>,
    pub backend: Backend,
    pub context: Context,
    pub state: MaintenanceState,
    pub stop: Stop,
}

impl<'a> Session<'a> {
    pub async fn open(global: &'a Global, bar: &'a Bar) -> Result<Self> {
        let properties = connection::properties_of(global)?.checked()?;
        let backend = Backend::open(global, &properties).await?;
        let stop = Stop::default();
        let store = WatchedStore {
            store: backend.store(),
            stop: stop.clone(),
        };
        let context = Context::new(Arc::new(store))
            .with_progress(bar.listener())
            .sharing_memory();
        stop.listen(&context);

        let state = match backend.stack_state_folder() {
            Some(folder) => MaintenanceState::new(&context, &folder),
            None => {
                let folder = non_blank(&global.state).unwrap_or_else(default_state_folder);
                let catalog = properties.catalog_identity().unwrap_or_default();
                MaintenanceState::new(&context, &folder).for_catalog(catalog)
            }
        };
        let flags = connection::flags_of(
            global,
            &properties,
            &state.absolute_location(),
            backend.stack_region(),
        );
        Ok(Self {
            global,
            bar,
            properties,
            catalog: OnceCell::new(),
            unmatched: RefCell::default(),
            uncovered: RefCell::default(),
            large_table: Mutex::default(),
            backend,
            context,
            state: state.reached_by(flags),
            stop,
        })
    }

    /// A new id for a run.
    pub fn new_run_id(&self) -> String {
        self.context.ambient().uuid().to_string()
    }

    pub fn now_ms(&self) -> i64 {
        self.context.ambient().now_ms()
    }

    pub fn format(&self) -> Format {
        Format::json_if(self.global.json)
    }

    /// Prints part of an answer for people at once, with the progress bar out of the way.
    pub fn print_now(&self, part: Answer) {
        self.bar.suspend(|| part.print(Format::Text));
    }

    /// The name of the deployed stack, if one is named.
    pub fn stack_name(&self) -> Option<String> {
        non_blank(&self.global.stack)
    }

    pub fn names_a_catalog(&self) -> bool {
        self.backend.stack_tables().is_some()
            || self.properties.get("uri").is_some()
            || self.properties.get("type").is_some()
    }

    pub async fn catalog(&self) -> Result<Arc<dyn Catalog>> {
        let open = async || -> Result<Arc<dyn Catalog>> {
            match WatchedCatalog::open(&self.stop, self.backend.catalog()).await? {
                Some(catalog) => Ok(Arc::new(catalog) as Arc<dyn Catalog>),
                None => Err(Error::new(
                    ErrorKind::InvalidInput,
                    "no catalog is named: give --stack, or --catalog or ICEPRESS_CATALOG as \
                     `glue`, a REST catalog's URL, postgresql://host/database, \
                     sqlite:////absolute/catalog.db or a name in .pyiceberg.yaml",
                )),
            }
        };
        self.catalog.get_or_try_init(open).await.cloned()
    }

    /// The policy of a single operation: the file that `--policy` names, or else the stack's, or
    /// else the state folder's.
    pub async fn policy(&self) -> Result<Policy> {
        let source = PolicySource {
            mode: Mode::Full,
            ..self.policy_source()
        };
        source.read(&self.state).await
    }

    /// The policy of whole runs, which a stack's mode limits too.
    pub async fn policy_of_runs(&self) -> Result<Policy> {
        self.policy_source().read(&self.state).await
    }

    fn policy_source(&self) -> PolicySource {
        let mut source = self.backend.stack_policy();
        source.file = non_blank(&self.global.policy).or(source.file);
        source
    }

    /// The tables that a command's patterns name. With no pattern, those are the stack's tables, or
    /// all. Under a stack, a wildcard keeps to the stack's tables.
    pub async fn tables(&self, catalog: &dyn Catalog, asked: &Tables) -> Result<Vec<TableName>> {
        let stack_tables = self.backend.stack_tables();
        let mut included = asked.patterns.clone();
        if included.is_empty() {
            included = match stack_tables {
                Some(stack_tables) => stack_tables.included.clone(),
                None => Pattern::list("*")?,
            };
        }
        let selection = Selection {
            included,
            excluded: asked.exclude.clone(),
        };

        let mut tables = selection.names(catalog).await?;
        if let Some(stack_tables) = stack_tables {
            tables.retain(|table| asked.names(table) || stack_tables.includes(table));
        }
        for pattern in &asked.patterns {
            if !tables.iter().any(|table| pattern.matches(table)) {
                self.unmatched.borrow_mut().push(pattern.clone());
            }
        }
        Ok(tables)
    }

    /// Reads a table. If there is none, the command's answer suggests what may have been meant.
    /// It also says if the stack cannot maintain the table.
    pub async fn load_table(&self, catalog: &dyn Catalog, name: &TableName) -> Result<LoadedTable> {
        let loaded = self.state.load_table(catalog, name).await?;
        if loaded.is_gone {
            self.note_missing(name);
        } else if let Some(sentence) = self.backend.why_not_covered(&loaded) {
            self.uncovered.borrow_mut().push(sentence);
        }
        Ok(loaded)
    }

    pub fn note_missing(&self, name: &TableName) {
        self.unmatched.borrow_mut().push(name.clone().into());
    }

    /// Waits, if the table is large, until no other large table is worked on. Planning one takes
    /// much memory.
    pub async fn turn_of(&self, loaded: &LoadedTable) -> Option<MutexGuard<'_, ()>> {
        if !loaded.is_large() {
            return None;
        }
        if let Ok(turn) = self.large_table.try_lock() {
            return Some(turn);
        }
        tracing::info!("waiting for the work on another large table");
        Some(self.large_table.lock().await)
    }

    /// A sentence for each table that the stack does not cover, and for each name that the command
    /// did not find and that is near a table's.
    pub async fn suggestions(&self) -> Vec<String> {
        let mut sentences = self.uncovered.take();
        sentences.sort();
        let Some(catalog) = self.catalog.get().filter(|_| !self.stop.is_signalled()) else {
            return sentences;
        };
        for pattern in self.unmatched.take().iter().take(MAX_SUGGESTIONS) {
            if let Ok(Some(meant)) = pattern.likely_meant(catalog.as_ref()).await {
                sentences.push(format!("Did you mean {meant}, and not {pattern}?"));
            }
        }
        sentences
    }

    /// Adds to an answer which state folder it is about, and a warning if a stack may be at work on
    /// the same tables with another.
    pub fn naming_the_state(&self, answer: Answer) -> Answer {
        let folder = self.state.absolute_location();
        let line = match self.stack_name() {
            Some(stack) => format!("State: {folder}, of the stack {stack}."),
            None => format!("State: {folder}"),
        };

        let mut warnings = Vec::new();
        let is_local = !folder.contains("://");
        if self.properties.is("type", "glue") && is_local {
            let warning = "This state folder is on this machine, so a deployed stack will not see \
                           it, and keeps its own pauses and history. If a stack maintains these \
                           tables, repeat the command with --stack and the stack's name in place \
                           of --catalog and --state.";
            warnings.push(warning.to_owned());
        }
        answer
            .with_field("state_folder", json!(folder))
            .with_note(&line)
            .with_warnings(warnings)
    }
}
