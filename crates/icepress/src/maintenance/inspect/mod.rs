//! A table's health, its settings, and what the next run would do. Nothing is written.

mod checkup;
mod next_run;
mod settings;

pub use checkup::{Finding, Level};

use std::collections::HashMap;

use super::{LoadedTable, MaintenanceState};
use crate::catalog::Catalog;
use crate::compaction::model::Settings;
use crate::data::deletes::DeleteIndex;
use crate::options::Options;
use crate::report::inspection::{DeleteLoad, Inspection, PartitionLoad, SizeClass, Snapshots};
use crate::runtime::error::Result;
use crate::runtime::units::format_size;
use crate::spec::location;
use crate::spec::manifest::{Content, Manifest, ManifestList, MetricsProjection, Scanner};
use crate::spec::metadata::TableMetadata;
use crate::spec::partition::Partition;
use next_run::{Preview, preview_next_run};
use settings::explain;

/// The upper ends of the histogram's bars.
const SIZE_LIMITS: [u64; 7] = [
    64 << 10,
    1 << 20,
    8 << 20,
    32 << 20,
    128 << 20,
    384 << 20,
    1 << 30,
];
const WORST_PARTITIONS: usize = 10;

impl MaintenanceState {
    pub async fn inspect(
        &self,
        catalog: &dyn Catalog,
        loaded: &LoadedTable,
        options: &Options,
    ) -> Result<Inspection> {
        let (table, name) = (loaded.table()?, &loaded.key.table);
        let settings = Settings::new(options, &table.definition)?;
        let Preview { next_run, expiry } = preview_next_run(self, catalog, loaded, options).await?;
        let times = || table.snapshots.iter().map(|snapshot| snapshot.timestamp_ms);
        let labels = SIZE_LIMITS
            .iter()
            .map(|&limit| format!("under {}", format_size(limit).replace(".0 ", " ")));
        let mut inspection = Inspection {
            table: name.clone(),
            files: 0,
            bytes: 0,
            rows: 0,
            file_sizes: labels
                .chain(["larger".to_owned()])
                .map(|label| SizeClass {
                    label,
                    files: 0,
                    bytes: 0,
                })
                .collect(),
            worst_partitions: Vec::new(),
            deletes: DeleteLoad::default(),
            snapshots: Snapshots {
                count: times().len() as u64,
                oldest_ms: times().min(),
                newest_ms: times().max(),
                expirable: expiry.snapshots,
            },
            reclaimable_bytes: expiry.bytes,
            settings: explain(options, &table.definition, &settings)?,
            next_run,
        };
        self.count_files(table, &settings, &mut inspection).await?;
        Ok(inspection)
    }

    async fn count_files(
        &self,
        table: &TableMetadata,
        settings: &Settings,
        inspection: &mut Inspection,
    ) -> Result<()> {
        let Some(head) = table.head(&settings.branch)? else {
            return Ok(());
        };
        let (list, mut scanner) = (
            ManifestList::of_snapshot(&self.context, head).await?,
            Scanner::new(&self.context, &table.definition, 0),
        );
        let mut partitions = HashMap::<Partition, PartitionLoad>::new();
        for delete in DeleteIndex::load(&mut scanner, &table.definition, &list)
            .await?
            .entries
        {
            let (file, load) = (delete.file, &mut inspection.deletes);
            *match file.content {
                _ if file.is_deletion_vector() => &mut load.vectors,
                Content::EqualityDeletes => &mut load.equality_files,
                _ => &mut load.position_files,
            } += 1;
            (load.rows, load.bytes) = (load.rows + file.rows(), load.bytes + file.own_bytes());
            partitions.entry(file.partition).or_default().delete_files += 1;
        }
        let visit = |_: &_, manifest: &Manifest| {
            for file in manifest.entries.iter().map(|entry| &entry.file) {
                let class = &mut inspection.file_sizes
                    [SIZE_LIMITS.partition_point(|&limit| limit <= file.bytes())];
                let load = partitions.entry(file.partition.clone()).or_default();
                for (files, bytes) in [
                    (&mut class.files, &mut class.bytes),
                    (&mut load.files, &mut load.bytes),
                    (&mut inspection.files, &mut inspection.bytes),
                ] {
                    (*files, *bytes) = (*files + 1, *bytes + file.bytes());
                }
                load.small_files += u64::from(file.bytes() < settings.min_file_size);
                inspection.rows += file.rows();
            }
            Ok(())
        };
        scanner
            .scan(
                &list.of_data(),
                &MetricsProjection::Columns([].into()),
                visit,
            )
            .await?;
        let mut worst = Vec::from_iter(partitions);
        worst.sort_by(|(a, of_a), (b, of_b)| {
            (of_b.small_files + of_b.delete_files)
                .cmp(&(of_a.small_files + of_a.delete_files))
                .then(a.cmp(b))
        });
        for (partition, load) in worst.into_iter().take(WORST_PARTITIONS) {
            inspection.worst_partitions.push(PartitionLoad {
                partition: location::describe(&table.definition, &partition)?,
                ..load
            });
        }
        Ok(())
    }
}
