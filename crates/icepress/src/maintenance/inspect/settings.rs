//! Says what value each option has on a table, and where that value comes from.

use crate::compaction::model::Settings;
use crate::options::Options;
use crate::report::inspection::Setting;
use crate::runtime::error::Result;
use crate::runtime::units::{format_age, format_size};
use crate::spec::config::TableConfig;

pub(super) fn explain(
    options: &Options,
    table: &TableConfig,
    settings: &Settings,
) -> Result<Vec<Setting>> {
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
