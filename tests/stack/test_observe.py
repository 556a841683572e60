"""A stack that only observes foretells what its steps would do, one after the other."""

from tests.support.aws.proxy import backdate_listing

POLICY = '[defaults]\nexpire-older-than = "0s"\n'


def test_the_expiry_that_is_observed_is_the_one_that_follows_the_compaction(
    stack, lake, runs, proxy
):
    proxy.on("ListObjects", backdate_listing)
    table = lake.table()
    table.put("data/orphan.parquet")
    before, entry = table.objects(), table.glue()
    stack.put("policy.toml", f"{POLICY}observe = true\n")

    (observed,) = (run.succeeded() for run in runs.of_a_sweep())

    assert observed["status"] == "observed"
    assert (table.objects(), table.glue()) == (before, entry)

    stack.put("policy.toml", POLICY)
    (real,) = (run.succeeded() for run in runs.of_a_sweep())

    expire, orphans = observed["vacuum"]["expire"], observed["vacuum"]["orphans"]
    gone = before.keys() - table.objects().keys()
    assert expire["snapshots_expired"] == real["vacuum"]["expire"]["snapshots_expired"] == 5
    assert (expire["files_deleted"], orphans["files_deleted"]) == (len(gone) - 1, 1)


def test_an_owned_table_is_observed_to_be_skipped(stack, lake, proxy):
    stack.put("policy.toml", f"{POLICY}observe = true\n")
    table = lake.table(properties={"XTABLE_METADATA": "{}"})

    summary = stack.run({"table": table.name}).succeeded()

    assert summary["status"] == "skipped"
    assert "XTable" in summary["message"]
