//! The table that declares every option.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::info::{OptionInfo, Scope};
use super::syntax::*;
use super::values::{Engine, JobOrder, Method, OutputSpec, Strategy};
use crate::runtime::error::{Error, Result};

macro_rules! options {
    ($(#[doc = $help:literal] $scope:ident $name:literal $field:ident: $type:ty = $syntax:ident,)*) => {
        /// What the caller asked for. What is not set here comes from the table's `icepress.*`
        /// properties, then the policy, then the table's standard properties, then the defaults.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Options {
            $(#[doc = $help] #[serde(default, skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
            /// What the policy says of the table.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub(crate) policy: Option<Box<Options>>,
            /// Whether `main` stays where it is while work waits to be published on it. Unattended runs set this.
            #[serde(default, skip_serializing_if = "std::ops::Not::not")]
            pub(crate) awaits_publication: bool,
        }

        impl Options {
            /// Every option.
            pub const ALL: &[OptionInfo] =
                &[$(OptionInfo { name: $name, scope: Scope::$scope, value_name: $syntax.value_name, help: $help.trim_ascii() },)*];

            /// Sets an option from text. The name may have hyphens or underscores.
            pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
                let wrong = |expected| Error::invalid(format!("{name} must be {expected}, not `{text}`"));
                match name.replace('_', "-").as_str() {
                    $($name => self.$field = Some(($syntax.parse)(text).ok_or_else(|| wrong($syntax.expected))?),)*
                    _ => return Err(Self::unknown(name, &[])),
                }
                Ok(())
            }

            /// Refuses a value that was set directly, and that would have been refused as text.
            pub(super) fn check_values(&self) -> Result<()> {
                $(if let Some(value) = self.$field.as_ref().filter(|value| !($syntax.is_usable)(value)) {
                    let shown = ($syntax.show)(value);
                    return Err(Error::invalid(format!("{} must be {}, not `{shown}`", $name, $syntax.expected)));
                })*
                Ok(())
            }

            /// An option as text, if it is set.
            pub(crate) fn get(&self, name: &str) -> Option<String> {
                match name {
                    $($name => self.$field.as_ref().map($syntax.show),)*
                    _ => None,
                }
            }

            pub(super) fn or(self, fallback: Self) -> Self {
                Self { $($field: self.$field.or(fallback.$field),)* policy: None, awaits_publication: self.awaits_publication || fallback.awaits_publication }
            }
        }
    };
}

options! {
    /// binpack, sort, zorder, or auto: sort if there is a sort order [default: auto]
    Compact "strategy" strategy: Strategy = STRATEGY,
    /// Such as 'a DESC, bucket(16, b)' or 'zorder(a, b)' [default: the table's sort order]
    Compact "sort-order" sort_order: String = ORDER,
    /// Sort a file again once overlapping files bring it this share of its rows [default: 0.15]
    Compact "overlap-threshold" overlap_threshold: f64 = RATIO,
    /// Consider only the files that may hold a row for which this SQL condition is true
    Compact "where" filter: String = EXPRESSION,
    /// The branch to maintain [default: main]
    Snapshots "branch" branch: String = NAME,
    /// Rewrite every file, whatever its size
    Compact "rewrite-all" rewrite_all: bool = SWITCH,
    /// The size of the new files [default: write.target-file-size-bytes, else 512 MiB]
    Compact "target-file-size-bytes" target_file_size_bytes: u64 = POSITIVE_SIZE,
    /// Smaller files are candidates [default: 0.75 of the target]
    Compact "min-file-size-bytes" min_file_size_bytes: u64 = SIZE,
    /// Larger files are candidates [default: 1.8 times the target]
    Compact "max-file-size-bytes" max_file_size_bytes: u64 = POSITIVE_SIZE,
    /// This many candidates in a partition are always worth rewriting [default: 5]
    Compact "min-input-files" min_input_files: u64 = COUNT,
    /// Rewrite a file to which this many delete files apply [default: no limit]
    Compact "delete-file-threshold" delete_file_threshold: u64 = COUNT,
    /// Rewrite a file once this share of its rows is deleted [default: 0.3]
    Compact "delete-ratio-threshold" delete_ratio_threshold: f64 = RATIO,
    /// Retire a partition's equality delete files once it has this many [default: 10]
    Compact "equality-delete-file-threshold" equality_delete_file_threshold: u64 = COUNT,
    /// Move the rows of every other partition spec to this one
    Compact "output-spec-id" output_spec_id: OutputSpec = SPEC,
    /// The most bytes that are judged together as one file group [default: 100 GiB]
    Compact "max-file-group-size-bytes" max_file_group_size_bytes: u64 = POSITIVE_SIZE,
    /// The most files in one file group [default: no limit]
    Compact "max-file-group-input-files" max_file_group_input_files: u64 = COUNT,
    /// The most files that one run rewrites [default: no limit]
    Compact "max-files-to-rewrite" max_files_to_rewrite: u64 = COUNT,
    /// The most bytes that one run rewrites [default: none for compact, else 1 TiB]
    Compact "max-bytes-per-run" max_bytes_per_run: u64 = POSITIVE_SIZE,
    /// Leave a partition alone until no writer has added to it for this long [default: 0s]
    Compact "quiet-time" quiet_time: Duration = AGE,
    /// Which file groups go first [default: none]
    Compact "rewrite-job-order" rewrite_job_order: JobOrder = JOB_ORDER,
    /// The most chunks that one process rewrites at once [default: 5]
    Compact "max-concurrent-file-group-rewrites" max_concurrent_file_group_rewrites: u64 = COUNT,
    /// The most input bytes in one chunk [default: 4 GiB, or twice the target if that is more]
    Compact "max-chunk-size-bytes" max_chunk_size_bytes: u64 = POSITIVE_SIZE,
    /// Refuse a table whose live files are larger than this in all [default: no limit]
    Compact "max-table-size-bytes" max_table_size_bytes: u64 = SIZE,
    /// The memory that one process uses for rewriting [default: 1 GiB]
    Compact "memory-budget-bytes" memory_budget_bytes: u64 = POSITIVE_SIZE,
    /// The room in the temporary folder that one process uses for sorting [default: 16 GiB]
    Compact "disk-budget-bytes" disk_budget_bytes: u64 = SIZE,
    /// Read inputs and outputs again before the commit, and compare every value [default: false]
    Compact "verify" verify: bool = SWITCH,
    /// auto, merge (copy no row group) or arrow (decode every value) [default: auto]
    Compact "rewrite-method" rewrite_method: Method = METHOD,
    /// Merge small manifests once there are this many of one kind [default: 2, or 10 under maintain]
    Manifests "min-input-manifests" min_input_manifests: u64 = COUNT,
    /// Snapshots older than this may expire [default: history.expire.max-snapshot-age-ms, else 5 days]
    Expire "expire-older-than" expire_older_than: Duration = AGE,
    /// Keep at least this many snapshots of each branch [default: history.expire.min-snapshots-to-keep, else 1]
    Expire "retain-last" retain_last: u64 = COUNT,
    /// For this long, keep what a Flink, Spark or Kafka Connect job needs to restart [default: 35 days]
    Deletion "flink-checkpoint-age" flink_checkpoint_age: Duration = AGE,
    /// Only files older than this can be orphans. It must exceed the longest write [default: 3 days]
    Orphans "orphans-older-than" orphans_older_than: Duration = AGE,
    /// Accept an orphan age under 24 hours, which can delete the files of a write in progress
    Orphans "allow-recent-orphans" allow_recent_orphans: bool = SWITCH,
    /// Go on even if most of the table's objects look orphaned
    Orphans "allow-mass-deletion" allow_mass_deletion: bool = SWITCH,
    /// Also delete old files that no Iceberg writer would have left, by their folder and their ending [default: false]
    Orphans "remove-unknown-files" remove_unknown_files: bool = SWITCH,
    /// How often to look for orphans [default: 24 hours]
    Maintain "orphans-interval" orphans_interval: Duration = AGE,
    /// Whether to compact [default: true]
    Maintain "compaction" compaction: bool = ON_OR_OFF,
    /// Whether to merge manifests [default: true]
    Maintain "manifest-merging" manifest_merging: bool = ON_OR_OFF,
    /// Whether to expire snapshots [default: true]
    Maintain "expiry" expiry: bool = ON_OR_OFF,
    /// Whether to remove orphans [default: true]
    Maintain "orphan-removal" orphan_removal: bool = ON_OR_OFF,
    /// Change nothing, and record in the history what would have happened [default: false]
    Maintain "observe" observe: bool = SWITCH,
    /// Hours in which no run starts, such as 'mon-fri 08:00-18:00' [default: none]
    Maintain "blackout" blackout: String = HOURS,
    /// The time zone of those hours [default: UTC]
    Maintain "time-zone" time_zone: String = ZONE,
    /// The most bytes of one table that are rewritten in a day, in UTC [default: 2 TiB]
    Maintain "max-bytes-per-day" max_bytes_per_day: u64 = POSITIVE_SIZE,
    /// Commit notices start a run after this many commits [default: 20]
    Maintain "due-after-commits" due_after_commits: u64 = COUNT,
    /// They also start one this long after the last, if there was any commit [default: 6h]
    Maintain "due-after" due_after: Duration = AGE,
    /// They never start one sooner than this after the last [default: 10m]
    Maintain "min-interval" min_interval: Duration = AGE,
    /// Let the policy keep less history than the table declares [default: false]
    Policy "shorten-retention" shorten_retention: bool = SWITCH,
    /// What expires snapshots and removes orphans: native or athena [default: the stack's VacuumEngine, else native]
    Maintain "vacuum-engine" vacuum_engine: Engine = VACUUM_ENGINE,
    /// What compacts: native, athena, emr-ec2 or emr-eks [default: native]
    Engine "engine" engine: Engine = ENGINE,
    /// Cancel another engine's job after this long [default: 12h]
    Engine "engine-timeout" engine_timeout: Duration = AGE,
    /// Accept that Athena's OPTIMIZE may cut timestamps to milliseconds [default: false]
    Engine "allow-timestamp-truncation" allow_timestamp_truncation: bool = SWITCH,
    /// Athena's workgroup [default: the stack's, else primary]
    Engine "athena-workgroup" athena_workgroup: String = NAME,
    /// Where Athena puts query results [default: the workgroup's]
    Engine "athena-output" athena_output: String = S3_FOLDER,
    /// The cluster, for emr-ec2
    Engine "emr-cluster-id" emr_cluster_id: String = NAME,
    /// The virtual cluster, for emr-eks
    Engine "emr-virtual-cluster-id" emr_virtual_cluster_id: String = NAME,
    /// The ARN of the job's role, for emr-eks
    Engine "emr-execution-role" emr_execution_role: String = NAME,
    /// The release, such as emr-7.10.0-latest, for emr-eks
    Engine "emr-release-label" emr_release_label: String = NAME,
    /// Where the job's SQL file is put, for emr-eks [default: emr/ in the state folder]
    Engine "emr-script-folder" emr_script_folder: String = S3_FOLDER,
}
