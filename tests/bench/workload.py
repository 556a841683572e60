"""What is to be rewritten, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tests.bench.dataset import Dataset
from tests.bench.s3 import Proxy, Server
from tests.support.warehouse import Table


@dataclass(frozen=True)
class Order:
    columns: tuple[str, ...]
    curve: Literal["zorder", "hilbert"] | None = None
    """Without one, the rows are sorted by one column after another."""

    def __str__(self) -> str:
        names = ", ".join(self.columns)
        return f"{self.curve}({names})" if self.curve else names


@dataclass(frozen=True)
class Workload:
    dataset: Dataset
    where: str | None = None
    """The condition of the filtered query."""
    order: Order | None = None
    partition: str | None = None
    options: tuple[str, ...] = ()
    """For icepress. Every peer is told to rewrite all files."""
    spark_options: Mapping[str, str] = field(default_factory=dict)
    one_core: bool = False
    properties: Mapping[str, str] = field(default_factory=dict)
    """What the table is given before it is rewritten."""


@dataclass(frozen=True)
class Job:
    """One rewrite of a fresh copy of a workload's table."""

    workload: Workload
    scale: float
    table: Table
    inputs: list[str]
    """The data files' locations, oldest first."""
    has_deletes: bool
    output: str
    """A folder, for an engine that writes files but no table."""
    server: Server | None = None
    proxy: Proxy | None = None

    @property
    def scratch(self) -> Path:
        return self.table.warehouse.root

    @property
    def storage(self) -> dict[str, str]:
        """The catalog properties that lead through the proxy."""
        return self.proxy.properties if self.proxy else {}
