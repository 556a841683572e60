//! Choosing tables by patterns such as `sales.*`.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use wildmatch::WildMatch;

use crate::catalog::{Catalog, TableName};
use crate::runtime::error::{Error, ErrorKind, Result};

/// dbt makes these beside a model, and drops or renames them moments later.
const DBT_TABLES: [&str; 5] = [
    "*__dbt_tmp*",
    "*__dbt_backup*",
    "*__tmp_not_partitioned*",
    "*__ha",
    "*__bkp",
];

/// A table's name, in either part of which `*` and `?` are wildcards.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    spelling: TableName,
    namespace: WildMatch,
    name: WildMatch,
}

/// The tables that some patterns name and others do not.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub included: Vec<Pattern>,
    pub excluded: Vec<Pattern>,
}

impl Pattern {
    /// Reads patterns that are separated by commas.
    pub fn list(text: &str) -> Result<Vec<Self>> {
        text.split(',')
            .filter(|pattern| !pattern.trim().is_empty())
            .map(str::parse)
            .collect()
    }

    pub fn matches(&self, table: &TableName) -> bool {
        self.namespace.matches(table.namespace()) && self.name.matches(table.name())
    }

    /// The one table that it names, if it has no wildcard.
    pub fn exact(&self) -> Option<&TableName> {
        Some(&self.spelling).filter(|name| !has_wildcard(&name.to_string()))
    }

    /// A sentence for each of `patterns` that matches none of the tables that were `found`, with the nearest name in
    /// the catalog. The whole catalog is listed only if there is such a pattern.
    pub async fn describe_unmatched(
        patterns: &[Self],
        found: &[(TableName, String)],
        catalog: &dyn Catalog,
    ) -> Vec<String> {
        let is_unmatched = |pattern: &&Self| !found.iter().any(|(table, _)| pattern.matches(table));
        let unmatched: Vec<&Self> = patterns.iter().filter(is_unmatched).collect();
        if unmatched.is_empty() {
            return Vec::new();
        }
        // Without the right to list them all, the nearest is one of those that were found.
        let all = Selection::everything()
            .discover(catalog)
            .await
            .unwrap_or_default();
        let tables: Vec<&TableName> = found.iter().chain(&all).map(|(table, _)| table).collect();
        unmatched
            .into_iter()
            .map(|pattern| pattern.describe_miss(&tables))
            .collect()
    }

    fn describe_miss(&self, tables: &[&TableName]) -> String {
        if let Some(table) = tables.iter().find(|table| self.matches(table)) {
            return format!(
                "The pattern {self} matches no table that is maintained, only others such as {table}."
            );
        }
        let distance = |part: &WildMatch, spelling: &str, name: &str| match part.matches(name) {
            true => 0,
            false => strsim::damerau_levenshtein(&spelling.to_lowercase(), &name.to_lowercase()),
        };
        let nearest = tables.iter().min_by_key(|table| {
            distance(
                &self.namespace,
                self.spelling.namespace(),
                table.namespace(),
            ) + distance(&self.name, self.spelling.name(), table.name())
        });
        match nearest {
            Some(table) => {
                format!("The pattern {self} matches no table. The nearest name is {table}.")
            }
            None => format!("The pattern {self} matches no table."),
        }
    }

    fn of_spelling(spelling: TableName) -> Self {
        let [namespace, name] =
            [spelling.namespace(), spelling.name()].map(WildMatch::new_case_insensitive);
        Self {
            spelling,
            namespace,
            name,
        }
    }

    /// Greater for a pattern that names fewer tables, as far as its letters tell.
    pub(super) fn specificity(&self) -> (bool, usize) {
        (
            self.exact().is_some(),
            self.to_string()
                .chars()
                .filter(|&letter| letter != '*')
                .count(),
        )
    }
}

impl Selection {
    /// Every table that a wildcard can select.
    pub fn everything() -> Self {
        Self {
            included: Vec::from_iter(TableName::listed("*", "*").map(Pattern::of_spelling)),
            excluded: Vec::new(),
        }
    }

    pub fn includes(&self, table: &TableName) -> bool {
        let is_dbts = || {
            DBT_TABLES
                .iter()
                .any(|name| WildMatch::new_case_insensitive(name).matches(table.name()))
        };
        self.included
            .iter()
            .any(|pattern| pattern.matches(table) && (pattern.exact().is_some() || !is_dbts()))
            && !self.excluded.iter().any(|pattern| pattern.matches(table))
    }

    /// The selected tables that the catalog lists, each once, with their metadata files.
    pub async fn discover(&self, catalog: &dyn Catalog) -> Result<Vec<(TableName, String)>> {
        let spelt = || {
            self.included
                .iter()
                .map(|pattern| pattern.spelling.namespace())
        };
        let mut namespaces: Vec<String> = match spelt().any(has_wildcard) {
            true => catalog.namespaces().await?,
            false => spelt().map(str::to_lowercase).collect(),
        };
        namespaces.retain(|namespace| {
            self.included
                .iter()
                .any(|pattern| pattern.namespace.matches(namespace))
        });
        namespaces.sort();
        namespaces.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
        let (mut found, mut denial) = (Vec::new(), None);
        for namespace in namespaces {
            match catalog.tables(&namespace).await {
                // One closed database must not stop the work on all others.
                Err(error) if error.kind() != ErrorKind::Transient => {
                    tracing::warn!("{error}");
                    denial = Some(error);
                }
                listed => found.extend(
                    listed?
                        .into_iter()
                        .filter(|(table, _)| self.includes(table)),
                ),
            }
        }
        if let Some(error) = denial.filter(|_| found.is_empty()) {
            return Err(error);
        }
        found.sort_by_cached_key(|(table, _)| table.to_string());
        found.dedup_by(|a, b| a.0 == b.0);
        Ok(found)
    }

    /// The same for a person. A table that is named outright is kept even if it does not exist, so
    /// that this is said, and needs no right to list.
    pub async fn names(&self, catalog: &dyn Catalog) -> Result<Vec<TableName>> {
        let wild = self
            .included
            .iter()
            .filter(|pattern| pattern.exact().is_none())
            .cloned()
            .collect();
        let listed = Self {
            included: wild,
            excluded: self.excluded.clone(),
        }
        .discover(catalog)
        .await?;
        let named = self
            .included
            .iter()
            .filter_map(Pattern::exact)
            .filter(|table| self.includes(table))
            .cloned();
        let mut seen = HashSet::new();
        Ok(named
            .chain(listed.into_iter().map(|(table, _)| table))
            .filter(|table| seen.insert(table.to_string()))
            .collect())
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim() == "*" { "*.*" } else { text }
            .parse()
            .map(Self::of_spelling)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelling.fmt(out)
    }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}
