"""The headings of a month's figures in the report."""

HOURS = "Hours"
ARRIVED_MB = "MB that arrived"
ARRIVED_ROWS_MB = "MB that arrived, not counting footers"
ARRIVED_ROW_BYTES = "Bytes of a row as it arrived"
COMPACTED_ROW_BYTES = "Bytes of a row when fully compacted"

# What maintenance wrote, and what stayed stored.
WRITTEN = "Bytes written for each that arrived"
WRITTEN_WITHOUT_FOOTERS = "Bytes written for each that arrived, not counting footers that arrived"
DELETES_WRITTEN = "Bytes of delete files written for each that arrived"
METADATA_WRITTEN = "Bytes of metadata written for each that arrived"
REWRITTEN_FILES = "Data files rewritten"
REWRITTEN_MB = "MB of data files rewritten"
STORED = "Mean of stored over live bytes"
REPLACED_MB = "Mean MB of replaced files in storage"
FURTHER_UPLOAD_REQUESTS = "Further requests to upload in parts, at full size"

# What readers met.
SMALL_FILES_AFTER = "Most small files in a partition, after a run"
SMALL_FILES_BEFORE = "Most small files in a partition, before a run"
EQUALITY_HOURS = "Most hours of equality delete files"
OTHER_DELETE_FILES = "Most other delete files for a data file"
MEAN_FULL_SCAN = "Full scan over the compacted table's, mean"
WORST_FULL_SCAN = "Full scan over the compacted table's, worst"
MEAN_FILTERED = "Filtered query over the compacted table's, mean"
WORST_FILTERED = "Filtered query over the compacted table's, worst"
LAST_FULL_SCAN = "Last full scan of the compacted table, s"
LAST_FILTERED = "Last filtered query of the compacted table, s"

# What the driver counted.
READS = "Reads"
READ_MB = "MB read"
WRITES = "Writes"
LISTINGS = "Listings"
CATALOG_CALLS = "Catalog calls"

# What icepress says of itself. No target rests on these.
ROUNDS = "Rounds, as reported"
CHUNKS = "Chunks, as reported"
BATCHES = "Batches of those chunks, at full size"
EXAMINED_MB = "MB examined to convert deletes, as reported"
HISTORY_DOLLARS = "Dollars estimated in the history"
HISTORY_ARRIVED_MB = "MB that arrived, in the history"
HISTORY_WRITTEN_MB = "MB written, in the history"

# Spark runs only this many cycles, so every side also gives some figures for that span.
FIRST_HOURS = 48
OF_FIRST_HOURS = (
    WRITTEN,
    STORED,
    SMALL_FILES_AFTER,
    SMALL_FILES_BEFORE,
    EQUALITY_HOURS,
    OTHER_DELETE_FILES,
)


def in_first_hours(figure: str) -> str:
    return f"First {FIRST_HOURS} hours: {figure[0].lower()}{figure[1:]}"
