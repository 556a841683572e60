"""One repetition of `expire` or `orphans`, which must delete exactly the doomed files."""

from pathlib import Path

from tests.bench.dataset import Dataset, in_new_catalog
from tests.bench.measure import Figures, measure_icepress, require
from tests.bench.opens import counting_opens
from tests.bench.vacuum_data import count_files, restore
from tests.support.paths import local_path

MANIFEST_READS = "Most reads of a manifest"


def clean_up(command: str, dataset: Dataset, scale: float) -> Figures:
    """Runs the command at its default ages, which everything in the dataset is older than."""
    source = dataset.load(scale)
    restore(source)
    doomed, objects = source.facts["doomed"], source.facts["objects"]
    with in_new_catalog(source.metadata_file) as table:
        with counting_opens(source.metadata_file.parent) as opens:
            figures, report = measure_icepress(table, command)
        require(report["status"] == "done", f"{command} did not finish: {report['message']}")
        require(len(table.snapshots()) == 1, f"{command} left old snapshots")
        require(not any(Path(path).exists() for path in doomed), f"{command} left doomed files")
        committed = local_path(table.metadata_location()) != source.metadata_file
        left = count_files(table.folder()) - committed
        require(left == objects - len(doomed), f"{command} deleted or added other files")
    return figures | {
        "Snapshots": source.facts["snapshots"],
        "Objects": objects,
        "Deleted": len(doomed),
        MANIFEST_READS: max(count for name, count in opens.items() if name.endswith("-m0.avro")),
    }
