//! Finds out what writers have done to the position deletes of a group's inputs since the plan.

use std::collections::{HashMap, HashSet};

use roaring::RoaringTreemap;

use super::results::Group;
use crate::data::deletes::DeleteIndex;
use crate::data::deletes::position::PositionCache;
use crate::runtime::error::Result;
use crate::spec::config::TableConfig;
use crate::spec::manifest::{FileId, ManifestEntry};
use crate::spec::partition::Partition;

/// The delete files that a group's rewrite applied, beside those of the head.
pub(super) struct DeleteComparison<'a> {
    pub applied: DeleteIndex,
    applied_ids: HashSet<FileId<'a>>,
    head: &'a DeleteIndex,
    /// By partition, the head's shared position delete files that were not applied, oldest first.
    /// A partition is absent if the head lacks one of those that were.
    new_shared: HashMap<&'a Partition, Vec<usize>>,
}

/// How the position delete files and vectors of one input have changed since it was planned.
pub(super) struct PositionDeleteChanges<'a> {
    /// Those that apply to the input in the head, and that the rewrite did not apply.
    pub added: Vec<&'a ManifestEntry>,
    /// The planned ones that do not apply in the head.
    pub removed: Vec<&'a ManifestEntry>,
    /// All that apply in the head, if any was removed.
    successors: Vec<&'a ManifestEntry>,
}

impl<'a> DeleteComparison<'a> {
    pub(super) fn new(
        table: &TableConfig,
        group: &'a Group,
        head: &'a DeleteIndex,
    ) -> Result<Self> {
        let applied = DeleteIndex::new(table, group.deletes.clone())?;
        let applied_ids: HashSet<FileId<'a>> =
            group.deletes.iter().map(|it| it.file.id()).collect();

        let mut new_shared = HashMap::new();
        if let Some((input, _)) = group.inputs.first() {
            let partition = &input.file.partition;
            let mut unseen: HashSet<(FileId<'_>, i64)> = HashSet::new();
            for &number in applied.shared(partition) {
                let delete = &applied.entries[number];
                unseen.insert((delete.file.id(), delete.sequence()));
            }

            let mut new = Vec::new();
            for &number in head.shared(partition) {
                let delete = &head.entries[number];
                if !unseen.remove(&(delete.file.id(), delete.sequence())) {
                    new.push(number);
                }
            }
            if unseen.is_empty() {
                new_shared.insert(partition, new);
            }
        }

        Ok(Self {
            applied,
            applied_ids,
            head,
            new_shared,
        })
    }

    pub(super) fn was_applied(&self, delete: &ManifestEntry) -> bool {
        self.applied_ids.contains(&delete.file.id())
    }

    /// Compares the position deletes of a planned `input` with those of its `live` entry.
    pub(super) fn position_changes(
        &self,
        input: &ManifestEntry,
        live: &ManifestEntry,
    ) -> PositionDeleteChanges<'_> {
        let head = self.head;
        // Thousands of shared files can apply to each input, so those that both have are passed
        // over. A vector hides them all, so that holds only if neither has one or both do.
        let agree_on_vector = self.applied.has_vector(input) == head.has_vector(live);
        let (planned, current) = match self.new_shared.get(&live.file.partition) {
            Some(new_shared) if agree_on_vector => {
                let newest_first = new_shared.iter().rev().copied();
                let mut current = head.own_positional(live);
                current.extend(newest_first.take_while(|&it| head.is_positional_for(it, live)));
                (self.applied.own_positional(input), current)
            }
            _ => (self.applied.positional(input), head.positional(live)),
        };

        let current: Vec<&ManifestEntry> = current.iter().map(|&it| &head.entries[it]).collect();
        let current_ids: HashSet<FileId<'_>> = current.iter().map(|it| it.file.id()).collect();
        let planned = planned.into_iter().map(|it| &self.applied.entries[it]);
        let removed: Vec<&ManifestEntry> = planned
            .filter(|delete| !current_ids.contains(&delete.file.id()))
            .collect();

        let mut successors = Vec::new();
        if !removed.is_empty() {
            successors.extend(head.positional(live).iter().map(|&it| &head.entries[it]));
        }
        let added = current.into_iter().filter(|it| !self.was_applied(it));
        PositionDeleteChanges {
            added: added.collect(),
            removed,
            successors,
        }
    }
}

impl PositionDeleteChanges<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Reads the positions in the input that may have been deleted since the plan. Returns `None`
    /// if a row that the rewrite took for deleted is live in the head.
    pub(super) async fn read_late_positions(
        &self,
        path: &str,
        cache: &mut PositionCache,
    ) -> Result<Option<RoaringTreemap>> {
        // Any of the current files may have taken over the deletes of one that was removed.
        let to_read = if self.removed.is_empty() {
            &self.added
        } else {
            &self.successors
        };
        let positions = cache.positions(to_read, path).await?;
        let removed_positions = cache.positions(&self.removed, path).await?;
        Ok(removed_positions.is_subset(&positions).then_some(positions))
    }
}
