"""A REST catalog made of PyIceberg's SQL catalog, for tables in either store.

Iceberg Java's server cannot stand here: it writes to Azure through the `dfs` endpoint, which
Azurite lacks. This one serves only what icepress asks for, and only namespaces of one level.
"""

import json
from typing import Any
from urllib.parse import unquote

from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadata

from tests.support.aws.proxy import Reply, Request, Server
from tests.support.catalogs.gateway import error_reply, json_reply


class RestFront(Server):
    catalog: Catalog

    def answer(self, request: Request) -> Reply:
        try:
            return self._route(request)
        except NoSuchTableError as error:
            return error_reply(404, str(error))
        except CommitFailedException as error:
            return error_reply(409, str(error))

    def _route(self, request: Request) -> Reply:
        path, _, query = request.target.partition("?")
        match [request.method, *map(unquote, path.split("/")[2:])]:
            case ["GET", "config"]:
                return json_reply({"defaults": {}, "overrides": {}})
            case ["GET", "namespaces"]:
                found = [] if "parent=" in query else self.catalog.list_namespaces()
                return json_reply({"namespaces": found})
            case ["GET", "namespaces", namespace, "tables"]:
                names = [name for _, name in self.catalog.list_tables(namespace)]
                identifiers = [{"namespace": [namespace], "name": name} for name in names]
                return json_reply({"identifiers": identifiers})
            case ["GET", "namespaces", namespace, "tables", name]:
                table = self.catalog.load_table((namespace, name))
                return _table_reply(table.metadata_location, table.metadata)
            case ["POST", "namespaces", namespace, "tables", name]:
                return self._commit(namespace, name, request.json)
        return error_reply(404, f"nothing answers {request.method} {path}")

    def _commit(self, namespace: str, name: str, body: dict[str, Any]) -> Reply:
        identifier = {"namespace": [namespace], "name": name}
        asked = CommitTableRequest.model_validate({**body, "identifier": identifier})
        table = self.catalog.load_table((namespace, name))
        done = self.catalog.commit_table(table, asked.requirements, asked.updates)
        return _table_reply(done.metadata_location, done.metadata)


def _table_reply(location: str, metadata: TableMetadata) -> Reply:
    content = json.loads(metadata.model_dump_json())
    return json_reply({"metadata-location": location, "metadata": content, "config": {}})
