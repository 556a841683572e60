"""What icepress is asked to do to a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from random import Random

from tests.bench.shapes.deletes import Deletes
from tests.bench.shapes.shape import ID, KEY, NEW_SPEC_ID, Shape

VERIFIED_SHARE = 0.25
FEW_FILES = 200


class Action(StrEnum):
    BINPACK = "binpack"
    ARROW = "arrow"
    SORT = "sort"
    SORT_BY_VALUE = "sort-by-value"
    """Sorts by the awkward column itself, so that the keys are long."""
    ZORDER = "zorder"
    BINPACK_FEW = "binpack-few"
    """Plans over every file, and rewrites only a few."""
    MANIFESTS = "manifests"
    EXPIRE = "expire"

    @property
    def takes_budget(self) -> bool:
        """A command that takes none is held to each budget all the same."""
        return self not in (Action.MANIFESTS, Action.EXPIRE)

    @property
    def rewrites_all(self) -> bool:
        return self.takes_budget and self is not Action.BINPACK_FEW


@dataclass(frozen=True)
class Job:
    action: Action
    deletes: Deletes = Deletes.NONE
    """What the table is given before the job."""
    verify: bool = False

    def __str__(self) -> str:
        words = [str(self.action)]
        if self.deletes is not Deletes.NONE:
            words.append(f"{self.deletes}-deletes")
        if self.verify:
            words.append("verify")
        return "+".join(words)

    def arguments(self, table_name: str, shape: Shape, budget: int) -> list[str]:
        if not self.action.takes_budget:
            return [str(self.action), table_name]
        words = ["compact", table_name, "--rewrite-all", "--memory-budget-bytes", str(budget)]
        words += _options(self.action, shape)
        if shape.new_partitions:
            words += ["--output-spec-id", str(NEW_SPEC_ID)]
        if self.verify:
            words.append("--verify")
        return words


@dataclass(frozen=True)
class Overrides:
    """The parts of a job that are chosen, and not drawn."""

    action: Action | None = None
    deletes: Deletes | None = None
    verify: bool | None = None


def draw_job(actions: Sequence[Action], seed: int, rng: Random, overrides: Overrides) -> Job:
    """Seeds take the actions in turn, so that a few seeds in a row try them all."""
    action = overrides.action or actions[seed % len(actions)]
    deletes = rng.choice([Deletes.NONE, Deletes.NONE, Deletes.POSITION, Deletes.EQUALITY])
    verify = rng.random() < VERIFIED_SHARE
    if not action.rewrites_all:
        return Job(action)
    if overrides.verify is not None:
        verify = overrides.verify
    return Job(action, overrides.deletes or deletes, verify)


def _options(action: Action, shape: Shape) -> list[str]:
    match action:
        case Action.ARROW:
            return ["--strategy", "binpack", "--rewrite-method", "arrow"]
        case Action.SORT if shape.presorted:
            return ["--strategy", "sort"]
        case Action.SORT:
            return ["--sort-order", KEY]
        case Action.SORT_BY_VALUE:
            return ["--sort-order", f"{next(iter(shape.payload))}, {KEY}"]
        case Action.ZORDER:
            return ["--sort-order", f"zorder({KEY}, {ID})"]
        case Action.BINPACK_FEW:
            return ["--strategy", "binpack", "--max-files-to-rewrite", str(FEW_FILES)]
        case _:
            return ["--strategy", "binpack"]
