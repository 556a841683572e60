"""Tables that Paimon's own library writes and reads, in a Java process without Spark."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from py4j.java_gateway import JavaGateway


class PaimonTable:
    """A new table, `db.t`, whose one column is `id`. Nothing is cached between calls.

    The builders are made by their constructors, because Py4J does not find the table's own methods
    for them, which it inherits from an interface.
    """

    def __init__(self, library: JavaGateway, warehouse: Path, options: Mapping[str, str]) -> None:
        self._paimon = library.jvm.org.apache.paimon
        settings = self._paimon.options.Options.fromMap(
            {"warehouse": f"file://{warehouse}", "cache-enabled": "false"}
        )
        context = self._paimon.catalog.CatalogContext.create(settings)
        self._catalog = self._paimon.catalog.CatalogFactory.createCatalog(context)
        self._identifier = self._paimon.catalog.Identifier.create("db", "t")

        schema = self._paimon.schema.Schema.newBuilder()
        schema.column("id", self._paimon.types.DataTypes.INT())
        schema.options(dict(options))
        self._catalog.createDatabase("db", False)
        self._catalog.createTable(self._identifier, schema.build(), False)

    def append(self, ids: Iterable[int]) -> None:
        builder = self._paimon.table.sink.BatchWriteBuilderImpl(self._load())
        writer = builder.newWrite()
        for id_ in ids:
            row = self._paimon.data.GenericRow(1)
            row.setField(0, id_)
            writer.write(row)
        commit = builder.newCommit()
        commit.commit(writer.prepareCommit())
        commit.close()
        writer.close()

    def ids(self) -> list[int]:
        builder = self._paimon.table.source.ReadBuilderImpl(self._load())
        found = []
        for split in builder.newScan().plan().splits():
            rows = self._paimon.reader.RecordReaderIterator(builder.newRead().createReader(split))
            while rows.hasNext():
                found.append(rows.next().getInt(0))
            rows.close()
        return sorted(found)

    def _load(self) -> Any:
        return self._catalog.getTable(self._identifier)
