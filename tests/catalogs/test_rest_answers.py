"""What a REST catalog says of a table in its answer counts, though the metadata file lacks it."""

import pytest

from tests.catalogs.keeping import assert_only_compacts, with_dead_files
from tests.support.catalogs.access import OAuth, bearer
from tests.support.catalogs.gateway import amend, error_reply
from tests.support.catalogs.sites import properties
from tests.support.ownership import CHANGES, FREE_EVERYTHING, refusal
from tests.support.reports import findings

TABLE_BUCKET = "arn:aws:s3tables:us-east-1:000000000000:bucket/lake"


def answer_with(gateway, part: str, settings: dict[str, str], key: str = "") -> None:
    """Adds settings to the `config`, or to the metadata's `properties`, of each load's answer."""

    def change(body):
        holder = body if part == "config" else body["metadata"]
        holder[part] = holder.get(part, {}) | settings

    gateway.on("LoadTable", amend(change), key=key)


@pytest.mark.parametrize("part", ["properties", "config"])
def test_deletion_can_be_forbidden_in_the_answer_alone(rest, gateway, part):
    table = with_dead_files(rest)
    answer_with(gateway, part, {"gc.enabled": "false"})

    assert_only_compacts(rest, table, "gc.enabled")

    assert "gc.enabled" not in table.load().properties


def test_the_answers_properties_win_over_the_files(rest, gateway):
    table = rest.table(files=3, properties={"history.expire.min-snapshots-to-keep": "1"})
    answer_with(gateway, "properties", {"history.expire.min-snapshots-to-keep": "2"})

    rest("expire", table.name, "--older-than=0s")

    assert len(table.load().snapshots()) == 2


def test_one_tables_answer_says_nothing_of_another(rest, gateway):
    kept, cleaned = rest.table("db.kept", files=2), rest.table("db.plain", files=2)
    answer_with(gateway, "config", {"gc.enabled": "false"}, key="/kept$")

    rest("maintain", "db.*", *FREE_EVERYTHING)

    assert [len(table.load().snapshots()) for table in (kept, cleaned)] == [2, 1]


@pytest.mark.parametrize(
    ("part", "settings", "owner"),
    [
        ("config", {"scan-planning-mode": "server"}, "scan-planning-mode"),
        ("properties", {"delta-version": "3"}, "Delta"),
    ],
)
def test_an_answer_can_show_an_owner(rest, gateway, part, settings, owner):
    table = with_dead_files(rest)
    before = table.objects()
    answer_with(gateway, part, settings)

    (skipped,) = rest("maintain", table.name, *FREE_EVERYTHING)["tables"]
    (examined,) = rest("doctor", table.name, expect=1)["tables"]

    assert skipped["status"] == "skipped"
    assert owner in skipped["message"]
    assert [owner in text for text in findings(examined, "owner", "problem")] == [True]
    for command, options in CHANGES.items():
        assert owner in refusal(rest(command, table.name, *options, expect=1)), command
    assert (gateway.seen("CommitTable"), table.objects()) == ([], before)


def test_a_table_whose_scans_the_client_plans_has_no_owner(rest, gateway):
    table = rest.table()
    answer_with(gateway, "config", {"scan-planning-mode": "client"})

    rest("compact", table.name)

    table.assert_compacted()


@pytest.mark.parametrize(
    "settings",
    [{"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables"}, {"warehouse": TABLE_BUCKET}],
    ids=["signing name", "warehouse"],
)
def test_on_s3_tables_no_expiry_is_committed_that_could_not_be_finished(rest, settings):
    assert_only_compacts(rest, with_dead_files(rest), "S3 Tables", *properties(settings))


def test_each_table_is_committed_with_its_own_token_which_is_never_shown(rest, gateway):
    tables = {name: rest.table(f"db.{name}") for name in ("a", "b")}
    oauth = OAuth()
    signed_in = {"ICEPRESS_CATALOG_TOKEN": oauth.issue(), "ICEPRESS_LOG": "icepress=trace"}
    tokens = {name: oauth.issue() for name in tables}
    for name, token in tokens.items():
        answer_with(gateway, "config", {"token": token}, key=f"/tables/{name}$")

    def gate(request):
        is_commit = request.operation == "CommitTable"
        if is_commit and bearer(request) != tokens[request.key.rpartition("/")[2]]:
            return error_reply(403, "this is not the table's token")
        return oauth(request)

    gateway.gate = gate

    outcome = rest.run("maintain", "db.*", env=signed_in)

    for table in tables.values():
        table.assert_compacted()
    stored = "".join(it.read_text() for it in (rest.root / "home").rglob("*") if it.is_file())
    assert not any(token in outcome.stdout + outcome.stderr + stored for token in tokens.values())
    listings = gateway.seen("ListNamespaces", "ListTables")
    assert {bearer(request) for request in listings} == {signed_in["ICEPRESS_CATALOG_TOKEN"]}
