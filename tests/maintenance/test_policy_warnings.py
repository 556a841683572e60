"""What is said of a policy that is valid, but may not be what its author meant."""

from pathlib import Path

import pytest

from tests.maintenance.site import Site
from tests.support.cli import Icepress
from tests.support.disk import DAY_SECONDS
from tests.support.reports import Report

MISSPELT = """
[tables."sales.*"]
quiet-time = "15m"

[tables."sales.audti"]
expiry = false

[tables."wbe.*"]
expiry = false
"""


def written(site: Site, text: str) -> Path:
    path = site.warehouse.root / "mine.toml"
    path.write_text(text)
    return path


def upload(site: Site, text: str, *options: str) -> Report:
    return site.run("policy", "upload", written(site, text), *options)


def shortened(report: Report) -> list[str]:
    return sorted(item["table"] for item in report["shorter_retention"])


@pytest.mark.parametrize("command", ["upload", "doctor"])
def test_each_pattern_that_matches_no_table_is_named_with_the_nearest_name(
    site: Site, command: str
) -> None:
    for name in ("sales.audit", "sales.orders", "web.clicks"):
        site.table(name, files=0)
    uploaded = upload(site, MISSPELT)

    warnings = (uploaded if command == "upload" else site.run("doctor"))["warnings"]

    assert len(warnings) == 2
    assert any("sales.audti" in text and "sales.audit" in text for text in warnings)
    assert any("wbe.*" in text and "web.clicks" in text for text in warnings)
    assert (site.state / "policy.toml").read_text() == MISSPELT


def test_doctor_on_one_table_does_not_take_the_others_for_missing(site: Site) -> None:
    site.table("sales.orders", files=0)
    site.table("web.clicks", files=0)
    site.policy('[tables."Web.Click?"]\nexpiry = false')

    assert site.run("doctor", "sales.orders")["warnings"] == []


def test_a_pattern_is_named_though_the_catalog_has_no_table_at_all(site: Site) -> None:
    (warning,) = upload(site, '[tables."sales.*"]\nexpiry = false')["warnings"]

    assert "sales.*" in warning


def test_with_no_catalog_a_policy_is_uploaded_and_no_pattern_is_judged(site: Site) -> None:
    icepress = Icepress(site.warehouse.root / "home", "--state", site.state, "--json")

    report = icepress("policy", "upload", written(site, MISSPELT)).report

    assert report["warnings"] == []
    assert (site.state / "policy.toml").read_text() == MISSPELT


def test_warnings_and_shorter_retention_are_shown_without_json_too(site: Site) -> None:
    site.table("sales.orders", files=0)
    icepress = Icepress(
        site.warehouse.root / "home", "--catalog", site.warehouse.uri, "--state", site.state
    )
    path = written(site, f'[defaults]\nexpire-older-than = "1m"\n{MISSPELT}')

    checked = icepress("policy", "check", path)
    uploaded = icepress("policy", "upload", path)
    examined = icepress("doctor")

    assert "expire-older-than" in checked.stdout + checked.stderr
    for word in ("expire-older-than", "wbe.*", "shorter"):
        assert word in uploaded.stdout + uploaded.stderr
    assert "wbe.*" in examined.stdout + examined.stderr


@pytest.mark.parametrize("command", ["check", "upload"])
@pytest.mark.parametrize("section", ["[defaults]", '[tables."db.*"]'])
@pytest.mark.parametrize(
    ("key", "doubtful", "sound"),
    [("expire-older-than", '"1m"', '"1h"'), ("target-file-size-bytes", "512", '"1 MiB"')],
)
def test_a_value_that_is_too_small_to_be_meant_gets_a_warning(
    site: Site, command: str, section: str, key: str, doubtful: str, sound: str
) -> None:
    site.table(files=0)

    def warnings(value: str) -> list[str]:
        path = written(site, f"{section}\n{key} = {value}")
        return site.run("policy", command, path)["warnings"]

    assert [key in text for text in warnings(doubtful)] == [True]
    assert warnings(sound) == []


def test_check_parses_a_condition_without_knowing_the_table(site: Site) -> None:
    site.run("policy", "check", written(site, "[defaults]\nwhere = \"day >= '2024-01-01'\""))

    unfinished = written(site, '[defaults]\nwhere = "day >= AND"')

    assert "where" in site.run("policy", "check", unfinished, expect=2)["message"]


def test_upload_lists_the_tables_that_would_keep_less_history(site: Site) -> None:
    declared = {"history.expire.max-snapshot-age-ms": str(30 * DAY_SECONDS * 1000)}
    site.table("db.plain", files=0)
    site.table("db.declared", files=0, properties=declared)
    site.table("db.own", files=0, properties={"icepress.expire-older-than": "30d"})
    site.table("hr.unnamed", files=0)
    one_day = '[tables."db.*"]\nexpire-older-than = "1d"\n'

    with site.unchanged():
        path = written(site, one_day)
        report = site.run("policy", "upload", path, "--dry-run")
        path.unlink()

    assert shortened(report) == ["db.plain"]
    assert shortened(upload(site, one_day)) == ["db.plain"]
    assert shortened(upload(site, one_day)) == []
    assert shortened(upload(site, f"{one_day}shorten-retention = true")) == ["db.declared"]


@pytest.mark.parametrize(
    "keeping_more", ['expire-older-than = "30d"', "retain-last = 10", "expiry = false"]
)
def test_a_line_that_kept_history_is_missed_when_it_goes(site: Site, keeping_more: str) -> None:
    site.table("db.audit", files=0)
    site.table("db.other", files=0)

    assert shortened(upload(site, f'[tables."db.audit"]\n{keeping_more}')) == []
    assert shortened(upload(site, '[defaults]\nquiet-time = "15m"')) == ["db.audit"]


def test_an_unreadable_table_does_not_stop_an_upload(site: Site) -> None:
    broken = site.table("db.broken", files=1)
    site.table("db.sound", files=0)

    with broken.broken("metadata"):
        report = upload(site, '[defaults]\nexpire-older-than = "1d"')

    assert "db.sound" in shortened(report)
    assert (site.state / "policy.toml").exists()
