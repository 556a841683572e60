"""Storage keys that a REST catalog vends. S3 denies whatever they did not sign."""

import time
from urllib.parse import unquote

import pytest

from tests.support.aws.tables import BUCKET, key_of
from tests.support.catalogs.access import Keys, admit_only, vend, when_asked
from tests.support.catalogs.sites import properties

pytestmark = pytest.mark.parametrize("rest", ["rest-on-s3"], indirect=True)


@pytest.fixture
def s3(rest):
    return rest.servers.aws_proxy


def test_the_keys_with_the_longest_prefix_serve_every_step(rest, gateway, s3):
    table, keys = rest.table(), Keys()
    table.put("data/orphan.parquet")
    admit_only(s3, keys)

    def among_others(body):
        vend(body, keys.vended())
        wider = {"prefix": "s3://lake", "config": Keys().vended()}
        elsewhere = {"prefix": f"s3://lake/{'x' * 100}", "config": Keys().vended()}
        body["storage-credentials"] = [wider, *body["storage-credentials"], elsewhere]
        body["config"] = Keys().vended()

    gateway.on("LoadTable", when_asked(among_others))
    ages = ("--expire-older-than=0s", "--orphans-older-than=0s", "--allow-recent-orphans")

    rest("maintain", table.name, *ages)

    assert len(table.files()) == 1
    table.assert_clean()


def test_keys_and_an_endpoint_in_the_tables_config_serve_each_step_by_itself(rest, gateway, s3):
    table, keys = rest.table(), Keys()
    admit_only(s3, keys)
    config = {**keys.properties(), "s3.endpoint": s3.url, "s3.path-style-access": "true"}
    gateway.on("LoadTable", when_asked(lambda body: body.update(config=config)))
    # The process's own endpoint is then one that refuses connections.
    rest.is_on_s3 = False

    rest("plan", table.name, "--out", rest.root / "run")
    rest("rewrite", rest.root / "run")
    rest("commit", rest.root / "run")

    table.assert_compacted()


def test_keys_that_expire_mid_run_are_renewed(rest, gateway, s3):
    table, old, new = rest.table(), Keys(), Keys()
    signers = []

    def outlast_the_old_keys(_request, signer):
        signers.append(signer)
        if len(signers) == 1:
            time.sleep(1.1)

    def latest_keys(body):
        vend(body, new.vended() if signers else old.vended(1))

    admit_only(s3, old, new, watch=outlast_the_old_keys)
    gateway.on("LoadTable", when_asked(latest_keys))

    rest("compact", table.name)

    assert signers[0] == old
    assert set(signers[1:]) == {new}
    table.assert_compacted()


def test_each_table_of_a_run_is_reached_with_its_own_keys(rest, gateway, s3):
    # One location is the start of the other.
    tables = [rest.table(f"db.{name}", folder=f"{rest.root.name}/{name}/") for name in ("t", "t2")]
    keys = {table.folder: Keys() for table in tables}
    used = set()
    admit_only(s3, *keys.values(), watch=lambda request, signer: used.add((request.key, signer)))

    def own_keys(body):
        vend(body, keys[key_of(body["metadata"]["location"]) + "/"].vended())

    gateway.on("LoadTable", when_asked(own_keys))

    rest("maintain", "db.*")

    for table in tables:
        table.assert_compacted()
        signers = {signer for key, signer in used if key.startswith(table.folder)}
        assert signers == {keys[table.folder]}


def test_our_own_keys_serve_when_none_are_vended(rest, s3):
    table, keys = rest.table(), Keys()
    admit_only(s3, keys)

    (failure,) = rest("compact", table.name, expect=1)["failures"]
    rest("compact", table.name, *properties(keys.properties()))

    assert failure["kind"] == "access_denied"
    table.assert_compacted()


def test_vended_keys_take_no_part_from_our_own(rest, gateway, s3):
    table, lasting = rest.table(files=1), Keys(token=None)
    admit_only(s3, lasting)
    gateway.on("LoadTable", when_asked(lambda body: vend(body, lasting.properties())))

    report = rest("compact", table.name, *properties(Keys().properties()))

    assert report["status"] == "nothing_to_do"


def test_the_tables_config_serves_the_folders_that_no_prefix_covers(rest, gateway, s3):
    elsewhere = f"{rest.root.name}/elsewhere"
    table = rest.table(properties={"write.data.path": f"s3://{BUCKET}/{elsewhere}"})
    scoped, general, used = Keys(), Keys(), set()

    def note(request, signer):
        # A listing has its folder in the query.
        used.add((elsewhere in unquote(request.target), signer))

    def both(body):
        vend(body, scoped.vended())
        body["config"] = general.vended()

    admit_only(s3, scoped, general, watch=note)
    gateway.on("LoadTable", when_asked(both))

    assert rest("compact", table.name)["status"] == "committed"
    assert used == {(False, scoped), (True, general)}


def test_orphan_removal_sees_where_a_neighbour_writes_without_keys_for_it(rest, gateway, s3):
    table, keys = rest.table(files=1), Keys()
    inside = {"write.data.path": f"s3://{BUCKET}/{table.folder}guest"}
    neighbour = rest.table("db.guest", files=1, properties=inside)
    admit_only(s3, keys)
    gateway.on("LoadTable", when_asked(lambda body: vend(body, keys.vended())), key="/t$")

    outcome = rest.run("orphans", table.name, "--older-than=0s", "--allow-recent-orphans", expect=1)

    assert neighbour.name in outcome.report["message"]
    assert neighbour.rows() == neighbour.written


def test_remote_signing_is_refused(rest, gateway, s3):
    table = rest.table(files=0)
    config = {"s3.remote-signing-enabled": "true"}
    gateway.on("LoadTable", when_asked(lambda body: body.update(config=config)))

    (failure,) = rest("compact", table.name, expect=1)["failures"]

    assert failure["kind"] == "unsupported"
    assert "wants to sign the requests" in failure["message"]
    assert s3.requests == []
