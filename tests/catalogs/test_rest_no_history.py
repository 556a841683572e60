"""A catalog that shows no history, as Nessie does. Files that it does not show may be live."""

import json
from uuid import uuid4

import pytest

from tests.catalogs.keeping import assert_only_compacts, with_dead_files
from tests.support.aws.proxy import first
from tests.support.catalogs.gateway import Gateway, amend, error_reply, refuse
from tests.support.ownership import CHANGES
from tests.support.paths import local_path

IS_NESSIE = {"nessie.is-nessie-catalog": "true"}


def hide_history(gateway: Gateway, config: dict[str, str]) -> None:
    """Each answer names a metadata file with one snapshot, which has no parent, and no log."""
    shown: dict[str, str] = {}

    def change(body):
        metadata, real = body["metadata"], body["metadata-location"]
        head = metadata["current-snapshot-id"]
        for key in ("snapshots", "snapshot-log"):
            metadata[key] = [item for item in metadata[key] if item["snapshot-id"] == head]
        metadata["snapshots"][0].pop("parent-snapshot-id", None)
        metadata["metadata-log"] = []
        if real not in shown:
            location = f"{metadata['location']}/metadata/00000-{uuid4()}.metadata.json"
            local_path(location).write_text(json.dumps(metadata))
            shown.setdefault(real, location)
        body["metadata-location"] = shown[real]
        body["config"] = config

    gateway.on("LoadTable", amend(change))
    gateway.on("CommitTable", amend(change))


def land_then_refuse(meanwhile):
    """The commit lands, and `meanwhile` runs. The answer is to a repeat of the request."""

    def fault(_request, forward):
        assert forward().status == 200
        meanwhile()
        return error_reply(409)

    return fault


@pytest.mark.parametrize("part", ["defaults", "overrides"])
def test_nothing_is_deleted_if_the_catalog_says_that_it_is_nessie(rest, gateway, part):
    table = with_dead_files(rest)
    gateway.on("GetConfig", amend(lambda body: body[part].update(IS_NESSIE)))

    assert_only_compacts(rest, table, "history")


@pytest.mark.parametrize("config", [IS_NESSIE, {}], ids=["declared", "undeclared"])
def test_nothing_is_deleted_if_a_table_shows_no_history(rest, gateway, config):
    table = with_dead_files(rest)
    hide_history(gateway, config)

    assert_only_compacts(rest, table, "history")


def test_a_tables_config_alone_can_say_that_the_catalog_is_nessie(rest, gateway):
    table = with_dead_files(rest)
    gateway.on("LoadTable", amend(lambda body: body.update(config=IS_NESSIE)))

    assert_only_compacts(rest, table, "history")


def test_a_table_that_has_expired_all_but_one_snapshot_is_still_cleaned(rest):
    table = with_dead_files(rest)

    for command in ("expire", "orphans"):
        rest(command, table.name, *CHANGES[command])

    table.assert_clean()


@pytest.mark.parametrize("command", ["compact", "manifests"])
@pytest.mark.parametrize("config", [IS_NESSIE, {}], ids=["declared", "undeclared"])
def test_a_landed_commit_then_an_append_then_a_409_is_unknown_and_deletes_nothing(
    rest, gateway, config, command
):
    table = rest.table()
    gateway.on("CommitTable", land_then_refuse(table.append), times=1)
    hide_history(gateway, config)

    report = rest(command, table.name, expect=None)

    table.assert_compacted(files=2 if command == "compact" else 6)
    assert table.reachable() <= table.objects().keys()
    assert report["status"] == "unknown"


def test_so_is_it_on_any_catalog_once_another_client_has_expired_the_commit(rest, gateway):
    table = rest.table()

    def append_and_expire():
        table.append(files=2)
        loaded = table.load()
        head = loaded.current_snapshot().snapshot_id
        older = [it.snapshot_id for it in loaded.snapshots() if it.snapshot_id != head]
        loaded.maintenance.expire_snapshots().by_ids(older).commit()

    gateway.on("CommitTable", land_then_refuse(append_and_expire), times=1)

    assert rest("compact", table.name, expect=4)["status"] == "unknown"
    assert (table.rows(), len(table.files())) == (table.written, 3)


def test_so_is_it_when_another_table_has_taken_the_name(rest, gateway):
    table = rest.table()
    successor = rest.table("db.successor")

    def swap_names():
        rest.catalog.rename_table(table.name, "db.backup")
        rest.catalog.rename_table(successor.name, table.name)

    gateway.on("CommitTable", land_then_refuse(swap_names), times=1)

    assert rest("compact", table.name, expect=4)["status"] == "unknown"
    backup = rest.catalog.load_table("db.backup")
    assert len(list(backup.scan().plan_files())) == 1
    assert backup.scan().to_arrow().num_rows == len(table.written)


def test_a_landed_commit_that_is_still_the_head_is_a_success(rest, gateway):
    table = rest.table()
    gateway.on("CommitTable", land_then_refuse(lambda: None), times=1)
    hide_history(gateway, IS_NESSIE)

    assert rest("compact", table.name)["status"] == "committed"
    table.assert_compacted()


def test_a_refusal_with_the_head_unmoved_is_tried_again(rest, gateway):
    table = rest.table()
    gateway.on("CommitTable", refuse(409), times=1)
    hide_history(gateway, IS_NESSIE)

    assert rest("compact", table.name)["status"] == "committed"
    table.assert_compacted()


def test_a_commit_that_lost_to_an_append_cannot_be_told_from_one_that_landed(rest, gateway):
    table = rest.table()
    gateway.on("CommitTable", first(table.append), times=1)
    hide_history(gateway, IS_NESSIE)

    assert rest("compact", table.name, expect=4)["status"] == "unknown"
    table.assert_not_compacted()

    rest("compact", table.name)
    table.assert_compacted()
