"""A catalog whose tables lie in a bucket of their own, in one of the two stores."""

import io
from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from tests.support.aws.tables import Table
from tests.support.catalogs.sites import S3Table, Servers, Site, properties
from tests.support.cli import Running, sealed_environment
from tests.support.stores.emulator import StoreEmulator


class StoreSite(Site):
    def __init__(
        self, catalog: Catalog, address: str, root: Path, servers: Servers, store: StoreEmulator
    ) -> None:
        super().__init__(catalog, address, root, servers)
        self.store = store
        self.bucket = f"lake-{uuid4().hex[:12]}"
        self.location = store.root(self.bucket)
        self.settings = store.endpoint() | store.credentials()
        """The catalog properties that each command gets."""
        store.make_bucket(self.bucket)

    def endpoints(self) -> dict[str, str]:
        return only_loopback(self.root)

    def start(self, *arguments: object, env: Mapping[str, str] | None = None) -> Running:
        return super().start(*arguments, *properties(self.settings), env=env)

    def objects(self, folder: str) -> dict[str, str]:
        """The location of each object in a folder of the bucket, spelled as the folder is."""
        prefix = folder.split("/", 3)[3]
        found = self.store.keys(self.bucket, prefix)
        return {folder + key.removeprefix(prefix): tag for key, tag in found.items()}

    def _place(self, namespace: str, name: str, folder: str | None) -> tuple[Table, str]:
        folder = folder or f"{self.location}/{namespace}/{name}/"
        return StoreTable(self, name, folder, namespace), folder


class StoreTable(S3Table):
    """Where a table on S3 gives a key, this gives a whole location."""

    def __init__(self, site: StoreSite, name: str, folder: str, namespace: str) -> None:
        super().__init__(site, name, folder, namespace)
        self._site = site

    def objects(self) -> dict[str, str]:
        return self._site.objects(self.folder)

    def put(self, *names: str) -> set[str]:
        locations = {self.folder + name for name in names}
        for location in locations:
            self._site.store.put(location, b"stray")
        return locations

    def add_files(self, payloads_by_key: dict[str, list[bytes]], root: str = "") -> None:
        """Adds a file under exactly each key. The manifest spells the bucket as `root`."""
        table = self.load()
        schema = schema_to_pyarrow(table.schema())
        spelled = self.folder.replace(self._site.location, root or self._site.location)
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as add:
            for key, payloads in payloads_by_key.items():
                file = io.BytesIO()
                pq.write_table(self._new_rows(payloads).cast(schema), file, row_group_size=128)
                self._site.store.put(self.folder + key, file.getvalue())
                data_file = DataFile.from_args(
                    content=DataFileContent.DATA,
                    file_path=spelled + key,
                    file_format=FileFormat.PARQUET,
                    partition=Record(),
                    record_count=len(payloads),
                    file_size_in_bytes=len(file.getvalue()),
                )
                add.append_data_file(data_file)


def only_loopback(home: Path) -> dict[str, str]:
    """Variables that turn a request for any other host into one for a closed port.

    A location on Azure names a real host, which a fault in the choice of the endpoint would reach.
    """
    nowhere = sealed_environment(home)["STORAGE_EMULATOR_HOST"]
    return {"HTTP_PROXY": nowhere, "HTTPS_PROXY": nowhere, "NO_PROXY": "127.0.0.1"}
