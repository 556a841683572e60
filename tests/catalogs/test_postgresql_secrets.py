"""PostgreSQL's password reaches no output, log, plan, state folder, page or printed command."""

from urllib.parse import quote

import pytest

from tests.catalogs.test_secrets import TRACE, assert_absent
from tests.support.catalogs.postgresql import OWNER
from tests.support.catalogs.sites import PostgresqlSite, properties
from tests.support.cli import Outcome
from tests.support.hints import hint, paste
from tests.support.reports import by_table

# No way of escaping the password changes these parts of it.
PARTS = ["first7f3a", "second9c1e"]
PASSWORD = "@/ ".join(PARTS)
OTHER_PLACES = ("jdbc uri", "variable", "pyiceberg's variable")


def signing_in(site: PostgresqlSite, place: str, user: str) -> tuple[list[str], dict[str, str]]:
    """The catalog with any other flags, and the variables, that give the password in this place."""
    database = site.database
    uri, bare = (database.uri(user=user, password=it) for it in (PASSWORD, None))
    return {
        "uri": ([uri], {}),
        "jdbc uri": ([database.jdbc_uri(user=user, password=PASSWORD)], {}),
        "property": ([bare, *properties({"jdbc.password": PASSWORD})], {}),
        "variable": ([bare], {"PGPASSWORD": PASSWORD}),
        "pyiceberg's variable": (["lake"], {"PYICEBERG_CATALOG__LAKE__URI": uri}),
    }[place]


def printed(*outcomes: Outcome) -> dict[object, str]:
    return {number: it.stdout + it.stderr for number, it in enumerate(outcomes)}


@pytest.mark.parametrize(
    "place", ["uri", "property", *(pytest.param(it, marks=pytest.mark.slow) for it in OTHER_PLACES)]
)
def test_a_whole_run_at_the_most_talkative_level_shows_and_stores_none(postgresql, place):
    table, folder = postgresql.table(), postgresql.root / "run"
    flags, env = signing_in(postgresql, place, postgresql.database.server.new_role(PASSWORD))
    commands = [
        ("plan", table.name, "--out", folder),
        ("rewrite", folder),
        ("commit", folder),
        ("maintain", table.name, "--expire-older-than", "0s"),
        ("inspect", table.name, "--html", postgresql.root / "page.html"),
        ("pause", table.name),
        ("doctor", table.name),
        ("history",),
    ]

    outcomes = [postgresql.at(*flags, *command, env=env | TRACE) for command in commands]

    table.assert_clean()
    assert any(outcome.stderr for outcome in outcomes), "nothing was logged"
    files = [path for path in postgresql.root.rglob("*") if path.is_file()]
    assert {"plan.json", "page.html"} <= {path.name for path in files}
    stored = {path: str(path) + path.read_text("latin-1") for path in files}
    assert_absent(PARTS, printed(*outcomes) | stored)


@pytest.mark.parametrize("place", ["uri", "jdbc uri", "property"])
def test_a_suggested_command_lacks_only_the_password(postgresql, place):
    table = postgresql.table(files=0)
    flags, _ = signing_in(postgresql, place, postgresql.database.server.new_role(PASSWORD))
    postgresql.at(*flags, "pause", table.name)

    refused = postgresql.at(*flags, "compact", table.name, expect=1)
    resume = hint(refused.report["message"], "resume")

    assert_absent(PARTS, {"the command": resume})
    paste(resume, env={**postgresql.endpoints(), "PGPASSWORD": PASSWORD})
    assert by_table(postgresql("status"))[table.name]["state"] == "active"


def test_an_error_does_not_repeat_it(postgresql):
    database = postgresql.database
    user = database.server.new_role(PASSWORD)
    uri, escaped = database.uri(user=user, password=PASSWORD), quote(PASSWORD, safe="")
    mistakes = [
        database.uri(user=OWNER, password=PASSWORD),
        database.uri(user=user, password=PASSWORD, port=database.server.closed_port),
        database.jdbc_uri(user=user, password=PASSWORD, sslmode="verify-full"),
        database.jdbc_uri(user=user, password=PASSWORD, sslmode="never"),
        f"{uri}_absent",
        f"{uri}?currentSchema=absent",
        uri.replace(f":{database.server.port}", ":port"),
        uri.replace("postgresql", "postgersql"),
        uri.replace("://", ":/"),
        *(uri.replace(escaped, unescaped.join(PARTS)) for unescaped in "/?#%@"),
        # A wrong separator makes the password part of the user, or of the database.
        database.jdbc_uri(user=user, password=PASSWORD).replace("&", ";"),
        database.jdbc_uri(password=PASSWORD, user=user).replace("?", "&"),
        database.jdbc_uri(user=user, password=PASSWORD).replace("&", "?"),
        database.jdbc_uri(user=user, password=PASSWORD).replace("&", ";").replace("?", ";"),
    ]

    texts = {}
    for mistake in mistakes:
        outcome = postgresql.at(mistake, "status", env=TRACE, expect=None)
        assert outcome.exit_status in (1, 2), outcome
        texts[mistake] = outcome.stdout + outcome.stderr

    assert_absent(PARTS, texts)


def test_the_help_does_not_show_a_variable_that_holds_it(postgresql):
    uri = postgresql.database.uri(password=PASSWORD)

    outcome = postgresql.run("--help", env={"ICEPRESS_CATALOG": uri, "PGPASSWORD": PASSWORD})

    assert "ICEPRESS_CATALOG" in outcome.stdout
    assert_absent(PARTS, printed(outcome))
