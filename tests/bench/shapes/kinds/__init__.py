"""The kinds of awkward table. To add one, write a function that draws it, and list it here.

A row and a stored page stay under a few MiB, so that neither excuses a run from its budget.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from tests.bench.shapes.job import Action
from tests.bench.shapes.kinds import large_metadata, long_values, wide
from tests.bench.shapes.shape import Shape


@dataclass(frozen=True)
class Kind:
    draw: Callable[[Random], Shape]
    actions: Sequence[Action]
    """Those that make sense for it. Seed 0 takes the first."""


SORT_FIRST = (Action.SORT, Action.BINPACK, Action.ZORDER, Action.ARROW)
BINPACK_FIRST = (Action.BINPACK, Action.SORT, Action.ARROW, Action.ZORDER)
SORTABLE = (*SORT_FIRST, Action.SORT_BY_VALUE)
NOT_PARQUET = (Action.BINPACK, Action.SORT, Action.ZORDER)

KINDS = {
    "long-lists": Kind(long_values.long_lists, SORT_FIRST),
    "skewed-lists": Kind(long_values.skewed_lists, SORT_FIRST),
    "lists-of-lists": Kind(long_values.lists_of_lists, SORT_FIRST),
    "long-maps": Kind(long_values.long_maps, SORT_FIRST),
    "dictionary-strings": Kind(long_values.dictionary_strings, SORTABLE),
    "skewed-strings": Kind(long_values.skewed_strings, SORTABLE),
    "delta-strings": Kind(long_values.delta_strings, (*BINPACK_FIRST, Action.SORT_BY_VALUE)),
    "plain-text": Kind(long_values.plain_text, SORTABLE),
    "dictionary-fixed": Kind(long_values.dictionary_fixed, SORTABLE),
    "long-default": Kind(long_values.long_default, BINPACK_FIRST),
    "avro": Kind(long_values.avro, NOT_PARQUET),
    "orc": Kind(long_values.orc, NOT_PARQUET),
    "wide-text": Kind(wide.text, BINPACK_FIRST),
    "wide-dictionaries": Kind(wide.dictionaries, BINPACK_FIRST),
    "wide-sparse": Kind(wide.sparse, SORT_FIRST),
    "wide-struct": Kind(wide.struct, BINPACK_FIRST),
    "wide-bloom-filters": Kind(wide.bloom_filters, BINPACK_FIRST),
    "wide-presorted": Kind(wide.presorted, [Action.SORT]),
    "new-partitions": Kind(wide.new_partitions, [Action.BINPACK, Action.SORT]),
    "tiny-row-groups": Kind(large_metadata.tiny_row_groups, BINPACK_FIRST),
    "old-schemas": Kind(large_metadata.old_schemas, [Action.BINPACK, Action.SORT]),
    "many-snapshots": Kind(large_metadata.many_snapshots, [Action.BINPACK, Action.EXPIRE]),
    "many-manifests": Kind(large_metadata.many_manifests, [Action.MANIFESTS, Action.BINPACK_FEW]),
}
