"""Adds sides to a scenario, so that other layouts of the same rows are queried beside the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tests.bench.compaction import compact_and_keep, keep_given_files
from tests.bench.dataset import CODEC_PROPERTY
from tests.bench.engines import ICEPRESS
from tests.bench.queries import figures
from tests.bench.scenario import Scenario, Side
from tests.bench.workload import Workload

PREFIX = "write.parquet."


def parse_properties(text: str) -> dict[str, str]:
    """Reads `KEY=VALUE,...`. A key with no dot is short for one that starts with `PREFIX`."""
    properties = {}
    for pair in text.split(","):
        key, value = pair.split("=", 1)
        if "." not in key:
            key = PREFIX + key
        properties[key] = value
    return properties


def with_layouts(
    scenario: Scenario, layouts: Sequence[Mapping[str, str]], paths: Sequence[Path]
) -> Scenario:
    """Adds icepress under each set of table properties, and the Parquet files at each path."""
    workload = scenario.queried
    if workload is None:
        return scenario

    sides = [_side_with_properties(workload, properties) for properties in layouts]
    for path in paths:
        name = str(path)
        sides.append(Side(name, partial(keep_given_files, name, workload, path), once=True))

    query_targets = [target for target in scenario.targets if target.figure in figures.ALL]
    targets = list(scenario.targets)
    for side in sides:
        targets += [replace(target, of=side.name) for target in query_targets]
    return replace(scenario, sides=[*scenario.sides, *sides], targets=targets)


def _side_with_properties(workload: Workload, properties: Mapping[str, str]) -> Side:
    name = ",".join(f"{key.removeprefix(PREFIX)}={value}" for key, value in properties.items())
    codec = properties.get(CODEC_PROPERTY, ICEPRESS.codec).upper()
    engine = replace(ICEPRESS, name=name, codec=codec)
    return Side(name, partial(compact_and_keep, engine, replace(workload, properties=properties)))
