"""The signs by which another table format shows that a table is its own."""

from typing import Any

DELTA_LOG = "_delta_log/00000000000000000000.json"

# The owner of a table that has each file in its location. These are found without a listing too.
MARKERS = {
    DELTA_LOG: "Delta",
    "_delta_log/_last_checkpoint": "Delta",
    ".hoodie/hoodie.properties": "Hudi",
    "schema/schema-0": "Paimon",
}
# What is left once the owner has cleaned up its oldest files. Only a listing shows these.
LATER_MARKERS = {
    "_delta_log/00000000000000000731.json": "Delta",
    ".hoodie/timeline/20240101000000000.commit": "Hudi",
    "schema/schema-12": "Paimon",
}
PROPERTIES = {"delta-version": "Delta", "XTABLE_METADATA": "XTable", "ONETABLE_METADATA": "XTable"}

# With these, `maintain` keeps no history and spares no recent file.
FREE_EVERYTHING = ("--expire-older-than=0s", "--orphans-older-than=0s", "--allow-recent-orphans")
# The commands that change one table, with options that give each of them work.
CHANGES = {
    "compact": (),
    "manifests": (),
    "expire": ("--older-than=0s",),
    "orphans": ("--older-than=0s", "--allow-recent-orphans"),
}


def refusal(report: dict[str, Any]) -> str:
    """The message of a report that must be a refusal."""
    kinds = [failure["kind"] for failure in report["failures"]]
    assert (report["status"], kinds) == ("failed", ["refused"]), report
    message: str = report["message"]
    return message
