"""What PyIceberg finds in a table, in a form that a scene's notes can hold."""

from typing import Any

from tests.support.aws.tables import Table

METRICS = ("column_sizes", "value_counts", "null_value_counts", "lower_bounds", "upper_bounds")


def rows_in(table: Table) -> list[str]:
    return [repr(row) for row in table.rows()]


def live_files(table: Table) -> dict[str, dict[str, Any]]:
    """What the manifests say of each data and delete file, by its location."""
    loaded = table.load()
    files = {}
    for manifest in loaded.current_snapshot().manifests(loaded.io):
        for entry in manifest.fetch_manifest_entry(loaded.io):
            file = entry.data_file
            files[file.file_path] = {
                "content": file.content.name,
                "sequence_number": entry.sequence_number,
                "partition": repr(file.partition),
                "rows": file.record_count,
                "bytes": file.file_size_in_bytes,
                "split_offsets": list(file.split_offsets or []),
                # Both 0 and none mean that the file is not sorted.
                "sort_order_id": file.sort_order_id or 0,
                **{name: repr(sorted((getattr(file, name) or {}).items())) for name in METRICS},
            }
    return files
