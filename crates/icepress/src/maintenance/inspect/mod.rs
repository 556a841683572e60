//! A table's health, its settings, and what the next run would do. Nothing is written.

mod checkup;
mod next_run;

pub use checkup::{Finding, Level};

use std::collections::HashMap;

use super::{LoadedTable, MaintenanceState};
use crate::catalog::Catalog;
use crate::compaction::model::Settings;
use crate::data::deletes::DeleteIndex;
use crate::options::Options;
use crate::report::inspection::{
    DeleteLoad, Inspection, PartitionLoad, Setting, SizeClass, Snapshots,
};
use crate::runtime::error::Result;
use crate::runtime::units::{format_age, format_size};
use crate::spec::config::TableConfig;
use crate::spec::location;
use crate::spec::manifest::{Content, Manifest, ManifestList, MetricsProjection, Scanner};
use crate::spec::metadata::TableMetadata;
use crate::spec::partition::Partition;
use next_run::{Preview, preview_next_run};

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

fn explain(options: &Options, table: &TableConfig, settings: &Settings) -> Result<Vec<Setting>> {
    let (layers, resolved, (age_ms, count)) = (
        options.layers(table)?,
        options.resolve(table)?,
        table.declared_retention()?,
    );
    let declared = |keys: [&'static str; 2]| {
        keys.into_iter()
            .find(|key| table.property(key).is_some())
            .unwrap_or("default")
    };
    let explain = |name: &'static str, help: &str| {
        let given = resolved.get(name).and_then(|_| {
            layers
                .iter()
                .find_map(|(source, layer)| Some((layer.get(name)?, *source)))
        });
        let derived = || match name {
            "target-file-size-bytes" => Some((
                format_size(settings.target_file_size),
                declared([
                    "write.target-file-size-bytes",
                    "write_target_data_file_size_bytes",
                ]),
            )),
            "min-file-size-bytes" => Some((format_size(settings.min_file_size), "default")),
            "max-file-size-bytes" => Some((format_size(settings.max_file_size), "default")),
            "max-chunk-size-bytes" => Some((format_size(settings.max_chunk_size), "default")),
            "expire-older-than" => age_ms.map(|age_ms| {
                let age = format_age(std::time::Duration::from_millis(age_ms as u64));
                (
                    age,
                    declared([
                        "history.expire.max-snapshot-age-ms",
                        "vacuum_max_snapshot_age_seconds",
                    ]),
                )
            }),
            "retain-last" => count.map(|count| {
                (
                    count.to_string(),
                    declared([
                        "history.expire.min-snapshots-to-keep",
                        "vacuum_min_snapshots_to_keep",
                    ]),
                )
            }),
            _ => None,
        };
        let documented = help
            .rsplit_once("[default: ")
            .map_or("not set", |(_, rest)| rest.trim_end_matches(']'));
        let (value, source) = given.or_else(derived).unwrap_or_else(|| {
            (
                documented
                    .rsplit(", else ")
                    .next()
                    .unwrap_or(documented)
                    .to_owned(),
                "default",
            )
        });
        Setting {
            name,
            value,
            source,
        }
    };
    Ok(Options::ALL
        .iter()
        .map(|option| explain(option.name, option.help))
        .collect())
}
