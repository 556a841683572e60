"""From the ways in which a caller gives a catalog to the properties that the engine takes.

PyIceberg is never imported: whoever holds one of its objects has done that.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Union
from urllib.parse import quote, urlencode

from icepress._errors import IcepressError

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

CatalogLike = Union["Catalog", Mapping[str, Any], str]

KEYS = ("access-key-id", "secret-access-key", "session-token")
STORAGE_PREFIXES = ("s3.", "gcs.", "adls.")
# How the properties begin in which a REST catalog vends credentials.
VENDED_PREFIXES = (
    *(f"s3.{name}" for name in KEYS),
    "gcs.oauth2.token",
    "adls.sas-token",
    "adls.token",
)
# The engine finds these by itself, and then also renews them.
MACHINE_ROLES = ("iam-role", "container-role", "assume-role-with-web-identity")


def catalog_properties(catalog: CatalogLike) -> dict[str, str]:
    if isinstance(catalog, str):
        return {"type": "glue"} if catalog == "glue" else {"uri": catalog}
    if isinstance(catalog, Mapping):
        return _translated(catalog)
    if is_pyiceberg(catalog, "SqlCatalog"):
        return {**_translated(catalog.properties), **_of_sql(catalog)}
    if is_pyiceberg(catalog, "GlueCatalog"):
        return {**_translated(catalog.properties), **_of_glue(catalog)}
    if is_pyiceberg(catalog, "RestCatalog"):
        manager = getattr(catalog, "_auth_manager", None)
        return {**_translated(catalog.properties, manager), "type": "rest"}
    kind = type(catalog).__name__
    if is_pyiceberg(catalog, "Catalog"):
        raise _unsupported(f"icepress works on SQL, Glue and REST catalogs, not on a {kind}")
    raise TypeError(f"catalog must be a PyIceberg catalog, a mapping or a URI, not {kind}")


def storage_properties(file_io: Mapping[str, Any], is_rest: bool) -> dict[str, str]:
    """The storage settings of a table's FileIO.

    It also holds the table's own properties, so no other key is taken: one could name a catalog.
    """
    given = _translated({key: value for key, value in file_io.items() if key != "auth"})
    shared = {f"s3.{name}": given.get(f"client.{name}") for name in (*KEYS, "region")}
    found = {key: value for key, value in shared.items() if value is not None}
    found.update((key, value) for key, value in given.items() if key.startswith(STORAGE_PREFIXES))
    if is_rest:
        # These may be vended keys, which the engine must fetch by itself so as to renew them.
        return {key: value for key, value in found.items() if not key.startswith(VENDED_PREFIXES)}
    return found


def is_pyiceberg(value: object, class_name: str) -> bool:
    return any(
        kind.__name__ == class_name and kind.__module__.startswith("pyiceberg.")
        for kind in type(value).__mro__
    )


def _translated(properties: Mapping[str, Any], auth_manager: Any = None) -> dict[str, str]:
    """PyIceberg's properties, some of which are not text, or have names that only it uses."""
    found = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in properties.items()
        if isinstance(value, (str, int, float))
    }
    if "s3.sse-kms-key-id" in found:
        found.setdefault("s3.sse.key", found["s3.sse-kms-key-id"])
    ssl = properties.get("ssl")
    if isinstance(ssl, Mapping) and isinstance(ssl.get("cabundle"), str):
        found.setdefault("ssl.cabundle", ssl["cabundle"])
    auth = properties.get("auth")
    if auth and isinstance(auth, Mapping):
        # As in PyIceberg, it takes the place of these.
        found.pop("token", None)
        found.pop("credential", None)
        found.update(_of_auth(auth, auth_manager))
    return found


def _of_auth(auth: Mapping[str, Any], manager: Any) -> dict[str, str]:
    kind = auth.get("type", "")
    settings = auth.get(kind, {})
    if kind == "noop":
        return {}
    if kind == "oauth2":
        scope = {"scope": settings["scope"]} if settings.get("scope") else {}
        credential = f"{settings['client_id']}:{settings['client_secret']}"
        return {"credential": credential, "oauth2-server-uri": settings["token_url"], **scope}
    if kind == "basic":
        pair = f"{settings['username']}:{settings['password']}"
        return {"header.Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    if manager is None:
        raise _unsupported(f"auth of type `{kind}` needs the PyIceberg catalog, not its properties")
    header = manager.auth_header()
    return {"header.Authorization": header} if header else {}


def _of_sql(catalog: Any) -> dict[str, str]:
    database = catalog.engine.url.get_backend_name()
    if database == "sqlite":
        uri = _sqlite_uri(catalog.engine)
    elif database == "postgresql":
        uri = _postgresql_uri(catalog.engine.url)
    else:
        raise _unsupported(
            f"of SQL catalogs, icepress works on SQLite and PostgreSQL, not on {database}"
        )
    return {"type": "sql", "uri": uri, "name": catalog.name}


def _sqlite_uri(engine: Any) -> str:
    # The URI may be relative to a folder that the process has since left.
    with engine.connect() as connection:
        file = connection.exec_driver_sql("PRAGMA database_list").first().file
    if not file:
        raise _unsupported("icepress cannot open a catalog that is in memory: keep it in a file")
    return f"sqlite:///{file}"


def _postgresql_uri(url: Any) -> str:
    """Encodes every part anew, because SQLAlchemy takes URIs that libpq would read otherwise.

    It allows a bare `/` or `?` in a password, and reads `+` in a parameter as a space.
    """
    login = quote(url.username or "", safe="")
    if url.password:
        login += ":" + quote(url.password, safe="")

    host = url.host or ""
    server = f"[{host}]" if ":" in host else host
    if url.port:
        server += f":{url.port}"

    authority = f"{login}@{server}" if login else server
    uri = f"postgresql://{authority}/{quote(url.database or '', safe='')}"
    if url.query:
        uri += "?" + urlencode(url.query, doseq=True, quote_via=quote)
    return uri


def _of_glue(catalog: Any) -> dict[str, str]:
    """Asks the boto3 client, which may be the caller's own, for another account or region."""
    client = catalog.glue
    found = {
        "type": "glue",
        "glue.region": client.meta.region_name,
        "glue.endpoint": client.meta.endpoint_url,
    }
    has_profile = {"glue.profile-name", "client.profile-name"} & catalog.properties.keys()
    credentials = client._request_signer._credentials
    if credentials is not None and not has_profile and credentials.method not in MACHINE_ROLES:
        keys = credentials.get_frozen_credentials()
        values = (keys.access_key, keys.secret_key, keys.token)
        found.update((f"glue.{name}", value) for name, value in zip(KEYS, values) if value)
    return found


def _unsupported(message: str) -> IcepressError:
    return IcepressError(message, "unsupported")
