"""Makes a random table, and the commits that other engines would make to it."""

import itertools
import json
from collections.abc import Callable
from random import Random
from typing import Any

import pyarrow.parquet as pq

from tests.differential import settings
from tests.differential.schemas import Field, RandomTypes, parse
from tests.differential.values import RandomRows, Row, draw, kind_of, to_arrow, to_json
from tests.differential.variants import random_layout
from tests.support.java.tables import JavaTable, Lake
from tests.support.java.variants import SHRED
from tests.support.random_columns import transforms_of

PROMOTIONS = {"int": "long", "float": "double"}
DEFAULTS = {"int": -7, "string": "żółć", "double": 1.5, "boolean": True}
# A partition's value is part of a folder's name.
MAX_PARTITION_VALUE = 20


def _is_beyond_arrow(column: Field) -> bool:
    """Whether it holds a type that PyArrow lacks. All such columns are optional."""
    kinds = [it.kind for it in (column, *column.descendants())]
    return any(kind in ("variant", "unknown") or "karney" in kind for kind in kinds)


class KeptTable(JavaTable):
    """Refreshes one Java table. The JVM never frees an object that Python has seen."""

    def __init__(self, lake: Lake, table: Any, has_orc: bool) -> None:
        super().__init__(lake, "db.t")
        self.kept, self.has_orc = table, has_orc

    def reader(self, snapshot_id: int | None = None) -> Any:
        reader = super().reader(snapshot_id)
        return reader.sortingMaps() if self.has_orc else reader

    def java(self) -> Any:
        self.kept.refresh()
        return self.kept


class History:
    """Prints each step, which pytest shows if the case fails.

    An `exotic` table has shredded variants and shapes. No other table draws a random number for
    those, so that the seeds which were chosen for a rare case still give it.
    """

    def __init__(self, lake: Lake, rng: Random, exotic: bool = False) -> None:
        self.lake, self.rng = lake, rng
        self.exotic = exotic
        self.version = 3 if exotic else rng.choice([1, 2, 2, 3, 3])
        # Java can write neither a variant nor a shape to ORC.
        self.other_format = rng.choice([*["parquet"] * 6, "avro", "avro" if exotic else "orc"])
        self.uniform = rng.random() < 0.3
        self.types, self.rows = RandomTypes(rng, self.version), RandomRows(rng, exotic)
        self.written: list[Row] = []
        self.numbers = itertools.count()
        self.layouts: dict[int, Any] = {}
        """How each variant was last shredded, by its field id."""

        extras = ["unknown"] + ["variant"] * (self.other_format != "orc")
        extras = [kind for kind in extras if self.version >= 3 and rng.random() < 0.3]
        if exotic:
            extras += self.types.variants_and_shapes()
        schema = lake.iceberg.SchemaParser.fromJson(json.dumps(self.types.schema(extras)))
        properties = settings.table_properties(rng, self.uniform)
        properties["format-version"] = str(self.version)
        if exotic:
            properties[SHRED] = rng.choice(["true", "true", "false"])
        self.codec = properties[settings.CODEC]
        builder = lake.catalog.buildTable(lake.identifier("db.t"), schema).withProperties(
            properties
        )
        self.table = KeptTable(lake, builder.create(), has_orc=self.other_format == "orc")
        self._read_schema()
        self.table.set_properties(by_column := settings.column_properties(rng, self.schema))
        print("create", self.table.kept.schema().toString(), properties | by_column)

        # PyArrow's files would have no value for the others.
        sources = [it for it in self.flat_fields() if not _is_beyond_arrow(self._column_of(it))]
        self.sources = [it.id for it in rng.sample(sources, min(3, len(sources)))]
        """The fields that specs and the table's order may use, which are never dropped."""
        for field in sources:
            if field.id in self.sources and field.name != "id":
                self.rows.pools[field.id] = [self._partition_value(field) for _ in range(2)]
        self.partitioned_by: dict[int, str] = {}
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            self._change_spec(may_remove=False)
        if rng.random() < 0.15:
            source = self._source()
            print("sort by", source.name)
            term = lake.iceberg.expressions.Expressions.ref(source.name)
            order = self.table.java().replaceSortOrder()
            order.desc(term, lake.iceberg.NullOrder.NULLS_LAST).commit()

    def flat_fields(self) -> list[Field]:
        return [it for it in self.schema.descendants(through_collections=False) if it.is_primitive]

    def write(self, steps: int) -> None:
        """Some commits of any kind. Rows are left at the end."""
        for _ in range(steps):
            actions: list[Callable[[], None]] = [self.append] * 3
            if self.written:
                actions += [self._evolve_schema, self._evolve_schema, self._evolve_spec, self._tag]
                actions += [self._upgrade] * (self.version < 3 and self.rng.random() < 0.5)
                actions += [self._delete_positions, self._delete_keys] * 2 * (self.version > 1)
            self.rng.choice(actions)()
        if self.table.reader().digest().startswith("0 "):
            self.append()

    def interfere(self) -> None:
        """A commit that a compaction must get past, if it lands between rewrite and commit."""
        deletes = [*[self._delete_positions] * 4, self._delete_keys] * (self.version > 1)
        self.rng.choice([self.append, *deletes])()

    def stream(self, steps: int) -> None:
        """Commits of the kinds that an undo keeps: appends and equality deletes."""
        deletes = [self._delete_keys] * (self.version > 1)
        for _ in range(steps):
            self.rng.choice([self.append, *deletes])()

    def append(self) -> None:
        rng = self.rng
        rows = self.rows.batch(self.schema, rng.choice([1, 9, 40, 100, 200, 400]))
        self.written += rows
        codec = self.codec if self.uniform else rng.choice(list(settings.CODECS))
        if rng.random() < (0.2 if self.exotic else 0.5):
            self._append_with_arrow(rows, codec)
            return
        file_format, chosen = self._format(), settings.java_settings(rng, codec)
        print(f"Java appends {len(rows)} rows as {file_format}", chosen)
        change = self.table.change(file_format).properties(chosen)
        # Otherwise Java chooses the layouts, if the table asks for any.
        if self.exotic and (self.uniform or rng.random() < 0.75):
            layouts = self._next_layouts()
            print("    shredded as", layouts)
            change.shredding(json.dumps(layouts))
        change.insert(to_json(self.schema.children, rows), []).commit()

    def _next_layouts(self) -> dict[str, Any]:
        """By the name of each variant. A uniform table keeps the layouts of its first file."""
        variants = [it for it in self.schema.descendants() if it.kind == "variant"]
        for field in variants:
            if field.id not in self.layouts or (not self.uniform and self.rng.random() < 0.6):
                self.layouts[field.id] = random_layout(self.rng)
        return {field.name: self.layouts[field.id] for field in variants}

    def _append_with_arrow(self, rows: list[Row], codec: str) -> None:
        fields = [it for it in self.schema.children if not _is_beyond_arrow(it)]
        whole = to_arrow(fields, rows)
        chosen = settings.arrow_settings(self.rng, whole, codec, self.uniform)
        print(f"PyArrow appends {len(rows)} rows", chosen)
        keys = [it for it in fields if it.name == "id" or self._holds_source(it)]
        places = {id_: at for at, id_ in enumerate(whole["id"].to_pylist())}
        folder, change = self.table.folder() / "data", self.table.change()
        folder.mkdir(exist_ok=True)
        for ids in json.loads(change.idsByPartition(to_json(keys, rows))):
            path = folder / f"arrow-{next(self.numbers)}.parquet"
            pq.write_table(whole.take([places[id_] for id_ in ids]), path, **chosen)
            change.add(f"file://{path}", to_json(keys, [rows[places[ids[0]]]])[1:-1])
        change.commit()

    def _delete_positions(self) -> None:
        rng, count = self.rng, len(self.written)
        start = rng.randrange(count)
        scattered = rng.sample(range(count), 1 + count // rng.choice([3, 30, 300]))
        ids = rng.choice([scattered, list(range(start, start + 60))])
        wide, file_format = rng.random() < 0.5, self._format()
        print(f"delete {len(ids)} positions as {file_format}, by partition: {wide}")
        self.table.delete_positions(ids, wide, file_format=file_format)

    def _delete_keys(self) -> None:
        rng = self.rng
        # The spec rules out floats. Java overlooks deletes by UUID, and misreads a fixed in Avro.
        unfit = ("float", "double", "uuid", "fixed")
        fit = [it for it in self.schema.children if it.is_primitive]
        names = [it.name for it in fit if not it.kind.startswith(unfit)]
        by = rng.choice([["id"], rng.sample(names, min(len(names), rng.randint(1, 2)))])
        rows = rng.sample(self.written, min(len(self.written), 30 if "id" in by else 2))
        keys = to_json(
            [it for it in self.schema.children if it.name in by or self._holds_source(it)], rows
        )
        # The first spec has no fields, so its deletes apply to every partition.
        spec_id, file_format = rng.choice([None, None, 0]), self._format()
        print(f"delete {len(rows)} keys by {by} as {file_format}, in spec {spec_id}")
        self.table.change(file_format, spec_id).deleteKeys(keys, by, False).commit()

    def _evolve_schema(self) -> None:
        for _ in range(self.rng.randint(1, 3)):
            with self.table.alter() as update:
                self._alter(update)
            self._read_schema()
        # Java reads a snapshot's partition values in the types that they had then.
        self.append()

    def _alter(self, update: Any) -> None:
        rng = self.rng
        structs = [self.schema, *(it for it in self.schema.descendants() if it.kind == "struct")]
        parent = rng.choice(structs)
        field = rng.choice(parent.children)
        wider = [it for it in self.schema.descendants() if self._promotion(it)]
        action = rng.choice(["add", "promote", "drop", "rename", "move", "relax"])
        if action == "promote" and wider:
            field = rng.choice(wider)
            print("promote", field.name, "to", self._promotion(field))
            update.updateColumn(field.name, self.lake.type(self._promotion(field)))
        elif action == "drop" and self._may_drop(field, parent):
            print("drop", field.name)
            update.deleteColumn(field.name)
        elif action == "rename" and field.name != "id":
            print("rename", field.name, "to", name := self.types.name())
            update.renameColumn(field.name, name)
        elif action == "move":
            print("move", field.name)
            update.moveFirst(field.name)
        elif action == "relax" and field.name != "id":
            print("make optional", field.name)
            update.makeColumnOptional(field.name)
        else:
            # Java takes a partition's field from the manifest, and misses that its struct is null.
            oldest = min(parent.children, key=lambda it: it.id)
            self._add_column(update, self.schema if self._holds_source(oldest) else parent)

    def _add_column(self, update: Any, parent: Field) -> None:
        name, kind, default = self.types.name(), self.types.any(depth=1), None
        # Java cannot read a default in an ORC file.
        if self.version >= 3 and self.other_format != "orc" and self.rng.random() < 0.5:
            kind, value = self.rng.choice(list(DEFAULTS.items()))
            default = self.lake.iceberg.expressions.Expressions.lit(value)
        print("add", name, kind, "to", parent.name or "the table", "default:", default)
        schema = {"type": "struct", "fields": [{**self.types.field(kind), "name": name}]}
        java_type = self.lake.iceberg.SchemaParser.fromJson(json.dumps(schema)).findType(name)
        update.addColumn(parent.name or None, name, java_type, None, default)

    def _promotion(self, field: Field) -> str | None:
        # Truncating the least int wraps around, so as a long it would be in another partition.
        if field.kind == "int" and field.id in self.sources:
            return None
        if field.kind.startswith("decimal"):
            digits, rest = field.kind.removeprefix("decimal(").split(",")
            return f"decimal({min(38, int(digits) + 9)},{rest}"
        return PROMOTIONS.get(field.kind)

    def _may_drop(self, field: Field, parent: Field) -> bool:
        # Java tells whether a struct is null only by fields that the file has. The oldest stays.
        is_oldest = field.id == min(it.id for it in parent.children)
        return not (is_oldest or field.name == "id" or self._holds_source(field))

    def _evolve_spec(self) -> None:
        self._change_spec(may_remove=True)
        self.append()

    def _change_spec(self, may_remove: bool) -> None:
        source, update = self._source(), self.table.java().updateSpec()
        if source.id not in self.partitioned_by and len(self.partitioned_by) < 2:
            transform, width = self._transform(source)
            name = self.partitioned_by[source.id] = f"part_{next(self.numbers)}"
            print("partition by", transform, width, source.name)
            make = getattr(self.lake.iceberg.expressions.Expressions, transform)
            update.addField(name, make(source.name, width) if width else make(source.name))
        elif may_remove:
            # On version 1 this leaves a field with the void transform.
            del self.partitioned_by[field_id := self.rng.choice(list(self.partitioned_by))]
            for field in self.table.kept.spec().fields():
                if field.sourceId() == field_id and not field.transform().isVoid():
                    print("stop partitioning by", field.name())
                    update.removeField(field.name())
        update.commit()

    def _transform(self, source: Field) -> tuple[str, int]:
        if source.name == "id":
            return self.rng.choice([("bucket", 2), ("truncate", 200)])
        # Java misreads a fixed value in a manifest's partition.
        identity = [] if source.kind.startswith("fixed") else [("ref", 0)]
        transforms = transforms_of(source.kind)
        # Truncation can give a negative decimal more digits than Java's manifest has room for.
        if source.kind.startswith("decimal"):
            kind, least = kind_of(source.kind).type, min(self.rows.pools[source.id])
            if least < 0 and -least.scaleb(kind.scale) + 1000 >= 10 ** (kind.precision - 1):
                transforms = [it for it in transforms if it[0] != "truncate"]
        return self.rng.choice(identity + transforms)

    def _tag(self) -> None:
        print("tag")
        name = f"tag-{next(self.numbers)}"
        self.table.java().manageSnapshots().createTag(name, self.table.head()).commit()

    def _upgrade(self) -> None:
        self.version += 1
        print("upgrade to", self.version)
        self.table.upgrade(self.version)
        # The first commit on version 3 gives the old rows their ids.
        self.append()

    def _format(self) -> str:
        return self.rng.choice(["parquet", self.other_format])

    def _source(self) -> Field:
        return self.rng.choice([it for it in self.flat_fields() if it.id in self.sources])

    def _column_of(self, field: Field) -> Field:
        return next(it for it in self.schema.children if it.path == field.path[:1])

    def _holds_source(self, field: Field) -> bool:
        return any(it.id in self.sources for it in (field, *field.descendants()))

    def _partition_value(self, field: Field) -> Any:
        value = draw(self.rng, field.kind, odd=0.6)
        second = 10**9 if field.kind.endswith("_ns") else 10**6
        # ORC moves the last second of 1969 into 1970, and so out of its file's partition.
        if (
            self.other_format == "orc"
            and field.kind.startswith("timestamp")
            and -second < value < 0
        ):
            value -= second
        return value[:MAX_PARTITION_VALUE] if field.kind in ("string", "binary") else value

    def _read_schema(self) -> None:
        text = self.lake.iceberg.SchemaParser.toJson(self.table.java().schema())
        self.schema = parse(json.loads(text))
