"""The table that a call is about."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, Union

from icepress._call import Progress, call
from icepress._catalogs import CatalogLike, catalog_properties, is_pyiceberg, storage_properties
from icepress._errors import IcepressError

if TYPE_CHECKING:
    from pyiceberg.table import Table

TableLike = Union["Table", str]


class Target:
    def __init__(self, table: TableLike, catalog: CatalogLike | None) -> None:
        self._table: Table | None = None
        if isinstance(table, str):
            if catalog is None:
                raise TypeError("a table's name needs a catalog")
            self._name = table
            self._properties = catalog_properties(catalog)
        elif not is_pyiceberg(table, "Table"):
            kind = type(table).__name__
            raise TypeError(f"table must be a PyIceberg table or a name, not {kind}")
        elif catalog is not None:
            raise TypeError("a PyIceberg table brings its own catalog: give no other")
        else:
            self._properties = catalog_properties(table.catalog)
            is_rest = self._properties["type"] == "rest"
            self._properties.update(storage_properties(table.io.properties, is_rest))
            self._name = _dotted(table.name())
            # The engine goes by name. This fails if the name has passed to another table.
            self._table = table.refresh()

    def read(self, op: str, **request: Any) -> dict[str, Any]:
        return call(op, catalog=self._properties, table=self._name, **request)

    def change(
        self, op: str, dry_run: bool, progress: Progress | None = None, **request: object
    ) -> dict[str, Any]:
        """Whatever the outcome, something may have been committed, so the table is refreshed."""
        try:
            return self.read(op, dry_run=bool(dry_run), progress=progress, **request)
        finally:
            if not dry_run:
                self._refresh()

    def _refresh(self) -> None:
        if self._table is None:
            return
        try:
            self._table.refresh()
        except Exception as error:
            # Raising would hide what came of the commit.
            message = f"{self._name} could not be refreshed: {type(error).__name__}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)


def _dotted(identifier: tuple[str, ...]) -> str:
    name = ".".join(identifier)
    if tuple(name.strip().split(".")) != tuple(identifier):
        message = f"{identifier} cannot be written as db.name, where it would mean another table"
        raise IcepressError(message, "unsupported")
    return name
