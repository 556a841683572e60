//! Where an option's value comes from: the caller, the table's `icepress.*` properties, or the policy.

use super::{Options, Strategy};
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;

/// Left in a policy or on a table, these would make every run rewrite it, or go without a guard.
pub(crate) const FOR_ONE_RUN: [&str; 3] =
    ["rewrite-all", "allow-recent-orphans", "allow-mass-deletion"];
/// On a table, the first two would keep even a run by hand to part of it.
const NOT_PROPERTIES: [&str; 3] = ["where", "branch", "shorten-retention"];

impl Options {
    /// The same options, with what they leave open filled from the table's properties and then the policy.
    pub(crate) fn resolve(&self, table: &TableConfig) -> Result<Self> {
        Ok(self
            .layers(table)?
            .into_iter()
            .fold(Self::default(), |above, (_, layer)| above.over(layer)))
    }

    /// Each source of values, with its name, the one that wins first.
    pub(crate) fn layers(&self, table: &TableConfig) -> Result<[(&'static str, Self); 3]> {
        self.check_values()?;
        let mut properties = Self::default();
        for (key, value) in &table.properties {
            let Some(name) = key.strip_prefix("icepress.") else {
                continue;
            };
            let outcome = match name.replace('_', "-").as_str() {
                name if FOR_ONE_RUN.contains(&name) || NOT_PROPERTIES.contains(&name) => {
                    Err(Error::invalid("this option cannot be left on a table"))
                }
                _ => properties.set(name, value),
            };
            outcome.map_err(|error| Error::refused(format!("table property {key}: {error}")))?;
        }
        let mut policy = self.policy.as_deref().cloned().unwrap_or_default();
        if policy.shorten_retention != Some(true)
            && (policy.expire_older_than.is_some() || policy.retain_last.is_some())
        {
            let (age_ms, count) = table.declared_retention()?;
            policy
                .expire_older_than
                .take_if(|age| Some(age.as_millis() as i64) < age_ms);
            policy.retain_last.take_if(|kept| Some(*kept) < count);
        }
        Ok([
            ("option", self.clone()),
            ("table property", properties),
            ("policy", policy),
        ])
    }

    /// These options, and where they are silent those `below`.
    pub(crate) fn over(self, mut below: Self) -> Self {
        // Whoever gives an order wants it used.
        below
            .strategy
            .take_if(|strategy| *strategy == Strategy::Binpack && self.sort_order.is_some());
        self.or(below)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::samples::{history, options};

    fn table(properties: serde_json::Value) -> TableConfig {
        history([], serde_json::json!({"properties": properties})).definition
    }

    #[test]
    fn the_caller_wins_over_the_table_and_the_table_over_the_policy() {
        let table = table(
            serde_json::json!({"icepress.min-input-files": "3", "icepress.retain_last": "3", "owner": "x"}),
        );
        let policy = options(&[
            ("min-input-files", "7"),
            ("retain-last", "7"),
            ("max-files-to-rewrite", "7"),
        ]);
        let asked = Options {
            policy: Some(policy.into()),
            ..options(&[("min-input-files", "9")])
        };
        let found = asked.resolve(&table).unwrap();
        assert_eq!(
            [
                found.min_input_files,
                found.retain_last,
                found.max_files_to_rewrite
            ],
            [9, 3, 7].map(Some)
        );
    }

    #[test]
    fn a_policy_shortens_declared_retention_only_if_it_says_so() {
        let table = table(serde_json::json!({"vacuum_min_snapshots_to_keep": "5"}));
        let kept = |pairs| {
            Options {
                policy: Some(options(pairs).into()),
                ..Options::default()
            }
            .resolve(&table)
            .unwrap()
            .retain_last
        };
        assert_eq!(kept(&[("retain-last", "4")]), None);
        assert_eq!(kept(&[("retain-last", "6")]), Some(6));
        assert_eq!(
            kept(&[("retain-last", "4"), ("shorten-retention", "true")]),
            Some(4)
        );
    }

    #[test]
    fn an_age_that_is_set_directly_is_checked_like_text() {
        let table = table(serde_json::json!({}));
        let never = Some(std::time::Duration::MAX);
        for asked in [
            Options {
                expire_older_than: never,
                ..Options::default()
            },
            Options {
                orphans_older_than: never,
                ..Options::default()
            },
            Options {
                flink_checkpoint_age: never,
                ..Options::default()
            },
        ] {
            assert_eq!(
                asked.resolve(&table).unwrap_err().kind(),
                crate::ErrorKind::InvalidInput
            );
        }
    }

    #[test]
    fn rewrite_all_cannot_be_left_on_a_table() {
        assert!(
            Options::default()
                .resolve(&table(serde_json::json!({"icepress.rewrite-all": "true"})))
                .is_err()
        );
    }
}
