//! Finds the files whose storage class charges for retrieval, so that a plan can keep off them.

use std::collections::HashMap;

use super::activity::Activity;
use crate::context::Context;
use crate::report::{Report, SkipReason};
use crate::runtime::error::Result;
use crate::spec::manifest::{DataFile, ManifestEntry};

/// Lifecycle rules run once a day. So files that are newer than this share their writer's class,
/// unless a rule has already moved the oldest of them.
const NEW_FILE_AGE_MS: i64 = 86_400_000;

/// The names of the classes of some cold files, by their paths.
#[derive(Default)]
pub(super) struct ColdFiles(HashMap<String, String>);

impl ColdFiles {
    /// Asks the store about these files. To save a request for each new file, it asks about the
    /// oldest and the newest of those, and about the others only if one of the two is cold.
    pub(super) async fn among(
        context: &Context,
        activity: &Activity,
        files: Vec<&ManifestEntry>,
    ) -> Result<Self> {
        let is_new = |file: &&ManifestEntry| {
            let age_ms = activity.age_ms_of(file);
            age_ms.is_some_and(|age_ms| age_ms < NEW_FILE_AGE_MS)
        };
        let (mut new, mut to_ask): (Vec<_>, Vec<_>) = files.into_iter().partition(is_new);
        new.sort_by_key(|file| activity.rank_of(file));

        let mut samples = Vec::new();
        if !new.is_empty() {
            samples.push(new.remove(0));
        }
        samples.extend(new.pop());
        to_ask.extend(&samples);

        let mut cold = Self::default();
        cold.ask(context, &to_ask).await?;
        if samples.iter().any(|sample| cold.contains(&sample.file)) {
            cold.ask(context, &new).await?;
        }
        Ok(cold)
    }

    pub(super) fn contains(&self, file: &DataFile) -> bool {
        self.0.contains_key(&file.path)
    }

    /// Tells `report` that a cold file is left alone.
    pub(super) fn skip(&self, file: &DataFile, report: &mut Report) {
        let detail = || {
            let class = self.0.get(&file.path).map_or("", String::as_str);
            format!("the storage class {class} charges for retrieval (read-cold-files)")
        };
        report.skip(SkipReason::ColdStorage, detail, &file.path, file.bytes());
    }

    async fn ask(&mut self, context: &Context, files: &[&ManifestEntry]) -> Result<()> {
        let paths: Vec<String> = files.iter().map(|it| it.file.path.clone()).collect();
        let classes = context.store.cold_classes(&paths).await?;
        for (path, class) in paths.into_iter().zip(classes) {
            if let Some(class) = class {
                self.0.insert(path, class);
            }
        }
        Ok(())
    }
}
