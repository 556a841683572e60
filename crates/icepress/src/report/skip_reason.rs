//! Why files or snapshots were left alone.

/// A rule under which something was left alone. Reports show it as a fixed word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SkipReason {
    /// The file is neither too small nor too large, and has few deletes.
    WellSized,
    /// The file is in the order, and overlaps too little to be sorted again.
    WellClustered,
    /// No row of the file can satisfy the `where` condition.
    FilteredOut,
    /// The partition has too few candidates to be worth a rewrite.
    TooFewFiles,
    /// An earlier rewrite made the files, and another would give the same.
    Settled,
    /// A limit leaves the file with no other to be merged with.
    AloneInChunk,
    /// The files that this one overlaps are not in its chunk.
    OverlapElsewhere,
    /// The snapshot lists the file more than once.
    ListedTwice,
    /// The partition was added to within `quiet-time`, or within `cold-after`.
    NotQuiet,
    /// A limit on the run, the day or the commit left the file for later.
    OverLimit,
    /// The file's storage class charges for retrieval.
    ColdStorage,
    /// The file's equality deletes also apply to a file that cannot be examined, so converting them
    /// would retire none.
    DeletesHeldElsewhere,
    /// The branch must stay where it is, for work that waits to be published on it.
    AwaitingPublication,
    /// A writer changed the file, or its deletes, during the rewrite.
    LostToWriter,
    /// icepress cannot write the table's schema.
    UnsupportedSchema,
    /// icepress cannot read the format of the file, or of one of its delete files.
    UnsupportedFormat,
    /// Code of the table's own chooses where its files go.
    LocationProvider,
    /// The file is encrypted.
    Encrypted,
    /// The file's partition spec has a transform that icepress does not know.
    UnknownTransform,
    /// The manifest does not say how many rows the file has.
    UnknownRowCount,
    /// The deletes that apply to the file contradict each other.
    InconsistentDeletes,
    /// Reading the file showed that it cannot be rewritten exactly.
    CannotRewrite,
    /// The file, or one of its delete files, is damaged or missing.
    Damaged,
    /// A Flink job needs the snapshots to restore its last checkpoint.
    FlinkCheckpoint,
    /// A Spark streaming query needs the snapshots to find its last batch.
    SparkCheckpoint,
    /// A Kafka Connect sink needs the snapshots to find its last offsets.
    KafkaConnectOffsets,
    /// A streaming reader may need the snapshots to go on from the last write.
    StreamingReader,
    /// The file is not in the table's own locations, or is in another table's.
    OutsideTable,
    /// The path could be another spelling of a file that the table needs.
    Ambiguous,
    /// No request of the store's can name the file exactly.
    UnnameableKey,
    /// The file may belong to a write in progress.
    TooRecent,
    /// No Iceberg writer would have left such a file.
    UnknownFile,
    /// Another table of the catalog could not be listed or read, so the guards know less.
    UnreadNeighbour,
    /// Neither its partition nor its bounds tell how old the file's rows are.
    Unproven,
    /// The policy names a column that the table does not have.
    NoSuchColumn,
    /// Compressing the file harder would save little.
    DoesNotPay,
}

impl SkipReason {
    /// The `reason` that a report gives. Programs match on it, so it must not change.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::WellSized => "well_sized",
            Self::WellClustered => "well_clustered",
            Self::FilteredOut => "filtered_out",
            Self::TooFewFiles => "too_few_files",
            Self::Settled => "settled",
            Self::AloneInChunk => "alone_in_chunk",
            Self::OverlapElsewhere => "overlap_elsewhere",
            Self::ListedTwice => "listed_twice",
            Self::NotQuiet => "not_quiet",
            Self::OverLimit => "over_limit",
            Self::ColdStorage => "cold_storage",
            Self::DeletesHeldElsewhere => "deletes_held_elsewhere",
            Self::AwaitingPublication => "awaiting_publication",
            Self::LostToWriter => "lost_to_writer",
            Self::UnsupportedSchema => "unsupported_schema",
            Self::UnsupportedFormat => "unsupported_format",
            Self::LocationProvider => "location_provider",
            Self::Encrypted => "encrypted",
            Self::UnknownTransform => "unknown_transform",
            Self::UnknownRowCount => "unknown_row_count",
            Self::InconsistentDeletes => "inconsistent_deletes",
            Self::CannotRewrite => "cannot_rewrite",
            Self::Damaged => "damaged",
            Self::FlinkCheckpoint => "flink_checkpoint",
            Self::SparkCheckpoint => "spark_checkpoint",
            Self::KafkaConnectOffsets => "kafka_connect_offsets",
            Self::StreamingReader => "streaming_reader",
            Self::OutsideTable => "outside_table",
            Self::Ambiguous => "ambiguous",
            Self::UnnameableKey => "unnameable_key",
            Self::TooRecent => "too_recent",
            Self::UnknownFile => "unknown_file",
            Self::UnreadNeighbour => "unread_neighbour",
            Self::Unproven => "unproven",
            Self::NoSuchColumn => "no_such_column",
            Self::DoesNotPay => "does_not_pay",
        }
    }
}
