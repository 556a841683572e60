"""How a catalog in PostgreSQL is named, signed in to and found, and what a refusal says."""

import socket
from contextlib import closing
from urllib.parse import quote

import pytest
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.aws.tables import SCHEMA
from tests.support.catalogs.postgresql import OWNER, PASSWORD, Postgresql
from tests.support.catalogs.sites import PostgresqlSite, properties
from tests.support.ownership import CHANGES
from tests.support.reports import by_table

ODD_PASSWORD = " a@b:c/d%41?e#f&g+h é=密' "


def listed(site: PostgresqlSite, address: str, *flags: str, **variables: str) -> set[str]:
    return set(by_table(site.at(address, "status", *flags, env=variables).report))


def failure(site: PostgresqlSite, address: str, *flags: str, expect: int = 1) -> tuple[str, str]:
    """The kind and the message of the error of a command that cannot open the catalog."""
    (found,) = site.at(address, "compact", "db.t", *flags, expect=expect).report["failures"]
    return found["kind"], found["message"]


def add_catalog(site: PostgresqlSite, name: str, uri: str, *tables: str) -> None:
    """PyIceberg makes these empty tables in the namespace `db`."""
    with closing(SqlCatalog(name, uri=uri, warehouse=f"file://{site.root}/{name}")) as catalog:
        catalog.create_namespace("db")
        for table in tables:
            catalog.create_table(table, SCHEMA)


def test_each_form_of_uri_reaches_the_catalog(postgresql):
    postgresql.table(files=0)
    database = postgresql.database
    login = {"user": OWNER, "password": PASSWORD}
    socket_folder = quote(str(database.server.folder), safe="")
    forms = [
        (database.uri("postgres"), {}),
        (database.uri("postgresql+psycopg2"), {"type": "sql"}),
        (database.uri("postgresql+psycopg", application_name="x", unknown="y"), {}),
        (database.uri(password=None).replace("lake@", "") + f"?user=lake&password={PASSWORD}", {}),
        (database.socket_uri(), {}),
        (database.uri().replace("127.0.0.1", socket_folder), {}),
        (database.jdbc_uri(**login), {}),
        (database.jdbc_uri(), {"type": "jdbc", "jdbc.user": OWNER, "jdbc.password": PASSWORD}),
    ]

    for uri, settings in forms:
        assert listed(postgresql, uri, *properties(settings)) == {"db.t"}, uri


def test_variables_fill_what_the_uri_lacks_and_override_nothing(postgresql):
    postgresql.table(files=0)
    database = postgresql.database
    right = {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(database.server.port),
        "PGUSER": OWNER,
        "PGPASSWORD": PASSWORD,
        "PGDATABASE": database.name,
    }
    wrong = dict.fromkeys(("PGUSER", "PGPASSWORD", "PGDATABASE"), "wrong")

    assert listed(postgresql, "postgresql://", **right) == {"db.t"}
    assert listed(postgresql, database.uri(), **wrong) == {"db.t"}


def test_an_odd_user_and_password_are_taken_in_every_place(postgresql):
    postgresql.table(files=0)
    database = postgresql.database
    user = database.server.new_role(ODD_PASSWORD, prefix="Zoë@host:x")
    as_properties = properties({"jdbc.user": user, "jdbc.password": ODD_PASSWORD})
    without_password = database.uri(user=user, password=None)

    assert listed(postgresql, database.uri(user=user, password=ODD_PASSWORD)) == {"db.t"}
    assert listed(postgresql, database.jdbc_uri(user=user, password=ODD_PASSWORD)) == {"db.t"}
    assert listed(postgresql, database.jdbc_uri(), *as_properties) == {"db.t"}
    assert listed(postgresql, without_password, PGPASSWORD=ODD_PASSWORD) == {"db.t"}


def test_odd_names_of_a_database_and_a_table_are_taken_as_they_are(postgresql):
    name = 'db.it\'s; "a" $1 _größe\\'
    with postgresql.database.server.database("My läke/1?") as database:
        add_catalog(postgresql, "o'clock", database.uri("postgresql+psycopg2"), name)

        assert set(by_table(postgresql.at(database.uri(), "inspect", name).report)) == {name}


def test_a_name_in_pyicebergs_settings_leads_to_its_catalog(postgresql):
    table = postgresql.table()
    uri = postgresql.database.uri("postgresql+psycopg2")
    add_catalog(postgresql, "other", uri, "db.t")
    settings = f"catalog:\n  lake:\n    type: sql\n    uri: {uri}\n"
    (postgresql.root / "home" / ".pyiceberg.yaml").write_text(settings)

    postgresql.at("lake", "compact", table.name)

    table.assert_compacted()


def test_the_catalog_is_found_in_another_schema(postgresql):
    postgresql.table("db.in_public", files=0)
    database, options = postgresql.database, "-csearch_path=ice"
    database.query(f"CREATE SCHEMA ice AUTHORIZATION {OWNER}")
    add_catalog(postgresql, "ice", database.uri("postgresql+psycopg2", options=options), "db.t")
    jdbc_uri = database.jdbc_uri(user=OWNER, password=PASSWORD, currentSchema="ice")

    assert listed(postgresql, database.uri()) == {"db.in_public"}
    assert listed(postgresql, jdbc_uri) == {"db.t"}
    assert listed(postgresql, database.uri(), *properties({"jdbc.currentSchema": "ice"})) == {
        "db.t"
    }
    assert listed(postgresql, database.uri(options="-c search_path=ice")) == {"db.t"}
    assert listed(postgresql, database.uri(), PGOPTIONS=options) == {"db.t"}


def test_one_of_several_catalogs_must_be_chosen_and_only_its_row_changes(postgresql):
    table, database = postgresql.table(), postgresql.database
    before = table.load().metadata_location
    # The row differs only in its catalog, so an UPDATE that forgot that would change it too.
    database.query("INSERT INTO iceberg_tables VALUES ('twin', 'db', 't', %s)", before)

    for flags in ((), ("--catalog-name", "neither")):
        _, message = failure(postgresql, database.uri(), *flags, expect=2)
        assert "lake, twin" in message
        assert "--catalog-name" in message
    postgresql("compact", table.name, "--catalog-name", "lake")

    table.assert_compacted()
    assert database.query(
        "SELECT metadata_location, previous_metadata_location FROM iceberg_tables"
        " ORDER BY catalog_name"
    ) == [(table.load().metadata_location, before), (before, None)]


def test_a_table_of_another_catalog_in_the_database_stops_orphan_removal(postgresql):
    table = postgresql.table(files=1)
    postgresql.table("db.guest", files=1, folder=f"{table.folder}data/inside/")
    postgresql.database.query(
        "UPDATE iceberg_tables SET catalog_name = 'other' WHERE table_name = 'guest'"
    )
    before = table.objects()

    report = postgresql("orphans", table.name, *CHANGES["orphans"], "--catalog-name=lake", expect=1)

    assert "db.guest" in report["message"]
    assert table.objects() == before


def test_a_role_needs_select_to_look_and_update_to_commit(postgresql):
    table, database = postgresql.table(), postgresql.database
    role = database.server.new_role(owns=False)
    uri = database.uri(user=role)
    assert failure(postgresql, uri)[0] == "access_denied"

    database.query(f"GRANT SELECT ON iceberg_tables TO {role}")
    assert listed(postgresql, uri) == {table.name}
    kind, message = failure(postgresql, uri)
    assert (kind, "permission denied" in message) == ("access_denied", True)
    table.assert_not_compacted()
    assert not any(key.endswith(".json") for key in table.objects().keys() - table.reachable())

    columns = "metadata_location, previous_metadata_location"
    database.query(f"GRANT UPDATE ({columns}) ON iceberg_tables TO {role}")
    postgresql.at(uri, "compact", table.name)
    table.assert_compacted()


def test_a_wrong_or_missing_password_is_denied_and_pgpass_is_not_read(postgresql):
    database = postgresql.database
    pgpass = postgresql.root / "home" / ".pgpass"
    pgpass.write_text(f"*:*:*:{OWNER}:{PASSWORD}\n")
    pgpass.chmod(0o600)

    kind, message = failure(postgresql, database.uri(password="wrong"))
    assert (kind, "password authentication failed" in message) == ("access_denied", True)
    kind, message = failure(postgresql, database.uri(password=None))
    assert (kind, "PGPASSWORD" in message) == ("access_denied", True)


def test_a_missing_database_or_catalog_table_is_named_and_not_created(postgresql):
    database = postgresql.database
    database.query("DROP TABLE iceberg_tables, iceberg_namespace_properties")

    _, message = failure(postgresql, database.uri() + "_absent", expect=2)
    assert f'"{database.name}_absent" does not exist' in message
    _, message = failure(postgresql, database.uri(), expect=2)
    assert "iceberg_tables" in message
    assert "currentSchema" in message
    assert database.query("SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.parametrize("name", ["sslmode", "connect_timeout", "socketTimeout"])
def test_a_parameter_with_a_bad_value_is_named(postgresql, name):
    kind, message = failure(postgresql, postgresql.database.uri(**{name: "soon"}), expect=2)

    assert (kind, name in message) == ("invalid_input", True)


def test_a_server_that_is_down_is_named_and_the_next_host_is_tried(postgresql):
    postgresql.table(files=0)
    database = postgresql.database
    down = f"127.0.0.1:{database.server.closed_port}"

    kind, message = failure(postgresql, database.uri(port=database.server.closed_port))

    assert (kind, down in message) == ("transient", True)
    assert listed(postgresql, database.uri().replace("@", f"@{down},")) == {"db.t"}


@pytest.mark.slow
def test_a_server_that_never_greets_is_given_up_on(postgresql):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = postgresql.database.uri(port=silent.getsockname()[1], connect_timeout=1)

        assert failure(postgresql, uri)[0] == "transient"


@pytest.mark.slow
def test_of_several_servers_the_one_that_takes_writes_is_used(postgresql):
    table, database = postgresql.table(), postgresql.database

    with closing(Postgresql()) as other, other.database(database.name), other.as_standby():
        postgresql.at(database.uri().replace("@", f"@127.0.0.1:{other.port},"), "compact", "db.t")

    table.assert_compacted()


def test_through_a_standby_nothing_is_committed_or_deleted(postgresql):
    table, database = postgresql.table(), postgresql.database
    orphans = table.put("data/orphan.parquet")
    postgresql.catalog.engine.dispose()

    with database.server.as_standby():
        assert listed(postgresql, database.uri()) == {table.name}
        assert failure(postgresql, database.uri())[0] == "access_denied"
        report = postgresql("orphans", table.name, *CHANGES["orphans"], expect=1)

    assert "standby" in report["message"]
    assert orphans <= table.objects().keys()
    table.assert_not_compacted()
