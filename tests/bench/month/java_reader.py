"""Iceberg Java as the judge of a table's rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from py4j.java_gateway import JavaGateway
from py4j.protocol import Py4JJavaError

from tests.bench import jvm
from tests.bench.measure import NoResult, require
from tests.bench.month.model import Fingerprint, Model
from tests.support.java.jvm import launch, stop
from tests.support.warehouse import Table


class JavaReader:
    def __init__(self, gateway: JavaGateway) -> None:
        self._gateway = gateway

    def check(self, table: Table, model: Model) -> None:
        found = self._fingerprint(table)
        expected = model.fingerprint()
        require(found == expected, f"Iceberg Java read {found}, and the model has {expected}")

    def _fingerprint(self, table: Table) -> Fingerprint:
        warehouse = table.warehouse
        catalog = (warehouse.name, str(warehouse.database), f"file://{warehouse.folder}")
        try:
            answer = self._gateway.jvm.RowFingerprint.of(*catalog, table.name)
        except Py4JJavaError as error:
            cause = error.java_exception.toString()
            raise NoResult(f"Iceberg Java cannot read the table: {cause}") from error
        rows, hash_sum = answer.split()
        return Fingerprint(int(rows), int(hash_sum))


@contextmanager
def java_reader() -> Iterator[JavaReader]:
    gateway, process = launch([Path(jvm.class_path(jvm.SPARK_JARS))])
    try:
        yield JavaReader(gateway)
    finally:
        stop(gateway, process)
