"""What follows when the UPDATE that commits to PostgreSQL is raced, lost, late or unanswered."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count

import pytest

from tests.support.aws.emulator import wait_for
from tests.support.aws.proxy import first
from tests.support.catalogs.postgresql_proxy import PostgresqlProxy, Update
from tests.support.catalogs.sites import PostgresqlSite
from tests.support.ownership import CHANGES

WAITING = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"


@pytest.fixture
def proxy(postgresql: PostgresqlSite) -> Iterator[PostgresqlProxy]:
    with closing(PostgresqlProxy(postgresql.database.server.port)) as opened:
        yield opened


@pytest.fixture
def run(postgresql: PostgresqlSite, proxy: PostgresqlProxy) -> Callable[..., dict]:
    """Runs a command through the proxy, and gives its report."""

    def through_proxy(*arguments: object, expect: int = 0, **parameters: object) -> dict:
        uri = postgresql.database.uri(port=proxy.port, **parameters)
        return postgresql.at(uri, *arguments, expect=expect).report

    return through_proxy


def lose_answer(update: Update) -> None:
    update.land()
    update.hang_up()


def after(action: Callable[[], object]) -> Callable[[Update], None]:
    """The UPDATE goes on once `action` is done."""

    def act(update: Update) -> None:
        action()
        update.forward()

    return act


def test_an_append_at_the_instant_of_the_update_is_kept(postgresql, proxy, run):
    table = postgresql.table()
    proxy.script = [after(table.append)]

    run("compact", table.name)

    assert len(proxy.updates) == 2
    assert table.objects().keys() == table.reachable()
    table.assert_compacted(files=2)


def test_an_overwrite_at_that_instant_is_a_conflict_and_leaves_no_file(postgresql, proxy, run):
    table = postgresql.table()
    proxy.script = [after(table.overwrite)]

    assert run("compact", table.name, expect=3)["status"] == "conflict"
    assert table.objects().keys() == table.reachable()
    table.assert_not_compacted()


@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_an_update_that_waits_for_another_writers_lock_is_tried_again(postgresql, isolation):
    table, database = postgresql.table(), postgresql.database
    database.query(
        f"ALTER DATABASE {database.name} SET default_transaction_isolation = %s", isolation
    )
    move = "UPDATE iceberg_tables SET metadata_location = %s"
    base = table.load().metadata_location
    table.append()
    appended = table.load().metadata_location
    database.query(move, base)

    with postgresql.catalog.engine.begin() as writer:
        writer.exec_driver_sql(move, (appended,))
        running = postgresql.start("compact", table.name)
        wait_for(lambda: database.query(WAITING) or running.process.poll() is not None)

    assert running.wait().report["status"] == "committed"
    assert table.objects().keys() == table.reachable()
    table.assert_compacted(files=2)


@pytest.mark.parametrize("fault", [lose_answer, Update.land], ids=["broken", "silent"])
def test_an_update_whose_answer_is_lost_is_found_in_the_table(postgresql, proxy, run, fault):
    table = postgresql.table()
    proxy.script = [fault]

    report = run("compact", table.name, socketTimeout=1)

    assert (report["status"], len(proxy.updates)) == ("committed", 1)
    assert report["snapshot_id"] == str(table.load().current_snapshot().snapshot_id)
    assert table.objects().keys() == table.reachable()
    table.assert_compacted()


def test_it_is_found_under_a_later_commit_too(postgresql, proxy, run):
    table = postgresql.table()

    def land_and_append(update: Update) -> None:
        update.land()
        table.append()
        update.hang_up()

    proxy.script = [land_and_append]

    assert run("compact", table.name)["status"] == "committed"
    assert table.objects().keys() == table.reachable()
    table.assert_compacted(files=2)


def test_an_expiry_whose_answer_is_lost_goes_on_to_delete(postgresql, proxy, run):
    table = postgresql.table(files=2)
    table.overwrite()
    proxy.script = [lose_answer]

    run("expire", table.name, *CHANGES["expire"])

    table.assert_clean()


@pytest.mark.slow
def test_an_update_that_never_lands_is_unknown_and_the_commit_can_be_repeated(
    postgresql, proxy, run
):
    table, folder = postgresql.table(), postgresql.root / "run"
    run("plan", table.name, "--out", folder)
    run("rewrite", folder)
    before = table.objects()
    proxy.script = [Update.hang_up]

    assert run("commit", folder, expect=4)["status"] == "unknown"
    assert len(proxy.updates) == 1
    assert before.items() <= table.objects().items()
    table.assert_not_compacted()

    assert run("commit", folder)["status"] == "committed"
    # The first UPDATE names a metadata file that is no longer the table's, so it changes nothing.
    location = table.load().metadata_location
    proxy.updates[0].land()
    assert table.load().metadata_location == location
    table.assert_compacted()


def test_an_update_that_lands_after_the_run_has_ended_finds_all_its_files(postgresql, proxy, run):
    table = postgresql.table()
    proxy.script = [Update.hang_up]

    assert run("compact", table.name, expect=4)["status"] == "unknown"
    table.assert_not_compacted()
    (update,) = proxy.updates
    update.land()

    assert table.objects().keys() == table.reachable()
    table.assert_compacted()


def test_an_expiry_whose_update_is_lost_deletes_nothing(postgresql, proxy, run):
    table = postgresql.table(files=2)
    table.overwrite()
    before = table.objects()
    proxy.script = [Update.hang_up]

    assert run("expire", table.name, *CHANGES["expire"], expect=4)["status"] == "unknown"
    assert before.items() <= table.objects().items()


def test_an_update_that_lands_while_icepress_looks_for_it_is_found(postgresql, proxy, run):
    table = postgresql.table()
    looks = count(1)

    def land_before_the_second_look() -> None:
        if proxy.updates and next(looks) == 2:
            proxy.updates[0].land()

    proxy.script = [Update.hang_up]
    proxy.before_select = land_before_the_second_look

    report = run("compact", table.name)

    assert (report["status"], len(proxy.updates)) == ("committed", 1)
    assert table.objects().keys() == table.reachable()
    table.assert_compacted()


def test_a_server_that_goes_away_with_the_answer_leaves_the_outcome_unknown(postgresql, proxy, run):
    table = postgresql.table()

    def land_and_go_away(update: Update) -> None:
        update.land()
        proxy.close()

    proxy.script = [land_and_go_away]

    assert run("compact", table.name, expect=4)["status"] == "unknown"
    assert table.objects().keys() == table.reachable()
    table.assert_compacted()


@pytest.mark.parametrize("postgresql", ["postgresql-on-s3"], indirect=True)
@pytest.mark.parametrize("breaker", ["the network", "the server"])
def test_connections_that_break_while_they_are_idle_are_opened_again(
    postgresql, proxy, run, breaker
):
    table = postgresql.table()

    def break_connections() -> None:
        if breaker == "the network":
            proxy.break_connections()
        else:
            postgresql.database.query(
                "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
                " WHERE application_name = 'icepress'"
            )

    # The last write before the UPDATE is that of the metadata file.
    postgresql.servers.aws_proxy.on("PutObject", first(break_connections))

    assert run("compact", table.name)["status"] == "committed"
    assert len(proxy.links) > 1
    assert len(proxy.updates) == 1
    table.assert_compacted()
