"""The policy as a file: how people save it, how mistakes are reported, and its upload."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.maintenance.site import Site, settings
from tests.support.warehouse import Warehouse

POLICY = """\
# Looked after by the café's data team
version = 1

[defaults]
quiet-time = "15m"
strategy = "binpack"
min-input-files = 1200
delete-ratio-threshold = 0.5
target-file-size-bytes = "128MB"

[tables."sales.*"]
expiry = false
blackout = ["mon-fri 8:00-18:00", "sun 0:00-24:00"]
time-zone = "Europe/Paris"
"""
KEYS = {
    "quiet-time",
    "strategy",
    "min-input-files",
    "delete-ratio-threshold",
    "target-file-size-bytes",
    "expiry",
    "blackout",
    "time-zone",
}


def typed(*changes: tuple[str, str]) -> bytes:
    text = POLICY
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return text.encode()


SAVED = {
    "utf-8 with a mark": codecs.BOM_UTF8 + typed(),
    "utf-16 le": codecs.BOM_UTF16_LE + POLICY.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16 be": codecs.BOM_UTF16_BE + POLICY.encode("utf-16-be"),
    "crlf": typed(("\n", "\r\n")),
    "cr, and mixed line ends": typed(("1\n", "1\r\n"), ('"\n', '"\r')),
    "no last newline": typed().rstrip(),
    "indented, with trailing blanks": typed(("\n", " \t\n\t")),
    "no version": typed(("version = 1", "")),
    "underscores": typed(("quiet-time", "quiet_time"), ("min-input-files", "min_input_files")),
    "letter case in values": typed(
        ("binpack", "BinPack"), ("MB", "mb"), ("mon-fri", "Mon-FRI"), ("Paris", "PARIS")
    ),
    "letter case in keys": typed(("[defaults]", "[Defaults]"), ("expiry", "EXPIRY")),
    "a bare False": typed(("false", "False # for now")),
    "a name without quotes": typed(('"sales.*"', "sales.orders")),
    "letter case in a pattern": typed(("sales", "SALES")),
    "quoted values": typed(("1200", '"1200"'), ("false", '"False"'), ("0.5", "'0.5'")),
    "grouped digits": typed(("1200", "1_200")),
    "plain bytes": typed(('"128MB"', "134217728")),
    "windows in one string": typed(('["mon', '"mon'), ('", "', ", "), ('24:00"]', '24:00"')),
    "dotted keys": typed(
        ('[tables."sales.*"]\n', '[tables]\n"sales.*".'),
        ("\nbl", '\n"sales.*".bl'),
        ("\ntime", '\n"sales.*".time'),
    ),
}


@pytest.fixture(scope="module")
def sales(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    site = Site(Warehouse(tmp_path_factory.mktemp("sales")))
    site.table("sales.orders", files=0)
    yield site
    site.warehouse.close()


def read(site: Site, folder: Path, content: bytes) -> dict[str, str]:
    """The values that the table gets from this policy."""
    path = folder / "policy.toml"
    path.write_bytes(content)
    found = settings(site.one("--policy", path, "inspect", "sales.orders"))
    return {name: value for name, (value, source) in found.items() if source == "policy"}


def refusal(site: Site, folder: Path, content: bytes) -> str:
    path = folder / "mine.toml"
    path.write_bytes(content)
    message = site.run("policy", "check", path, expect=2)["message"]
    assert "mine.toml" in message
    return str(message)


@pytest.fixture(scope="module")
def plain(sales: Site, tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    return read(sales, tmp_path_factory.mktemp("plain"), typed())


def test_every_key_of_the_file_reaches_the_table(plain: dict[str, str]) -> None:
    assert plain.keys() == KEYS
    assert (plain["min-input-files"], plain["expiry"]) == ("1200", "false")
    assert (plain["strategy"], plain["time-zone"]) == ("binpack", "Europe/Paris")


@pytest.mark.parametrize("how", SAVED)
def test_the_file_reads_the_same_however_it_is_saved(
    sales: Site, plain: dict[str, str], tmp_path: Path, how: str
) -> None:
    assert read(sales, tmp_path, SAVED[how]) == plain


@pytest.mark.parametrize("content", [b"", codecs.BOM_UTF8, b"# later\r\n[defaults]\r\n"])
def test_an_empty_policy_leaves_the_defaults(sales: Site, tmp_path: Path, content: bytes) -> None:
    assert read(sales, tmp_path, content) == {}


@pytest.mark.parametrize(
    ("old", "new", "line", "advice"),
    [
        ("quiet-time", "quite-time", 5, "quiet-time"),
        ("min-input-files", "min_input_file", 7, "min_input_files"),
        ("expiry", "shorten-retension", 12, "shorten-retention"),
        ("[defaults]", "[default]", 4, "defaults"),
        ("[tables.", "[table.", 11, "tables"),
        ('"sales.*"', "sales.*", 11, '[tables."sales.*"]'),
        ('"15m"', "“15m”", 5, "straight"),
        ('"sales.*"', '"sales"', 11, "db.name"),
        ("[defaults]", "", 5, "[defaults]"),
        ("version = 1", "version = 2", 2, "version"),
        ("# Looked", "```toml\n# Looked", 1, "`=`"),
        ("strategy =", "strategy\u00a0=", 6, "straight"),
        ('"binpack"', '"binpack."', 6, "not `binpack.`"),
        ('"binpack"', '""', 6, "binpack"),
        ('"15m"', "15", 5, "36h"),
        ('"15m"', "15m", 5, '"15m"'),
        ('"128MB"', '"128 MB each"', 9, "512MB"),
        ("1200", "-1", 7, "above zero"),
        ("0.5", '"0,5"', 8, "at most 1"),
        ("false", '"never"', 12, "true or false"),
        ("mon-fri", "weekdays", 13, "mon"),
        ("18:00", "25:00", 13, "25:00"),
        ("Europe/Paris", "Europe/Pariss", 14, "Europe/Paris"),
        ("expiry = false", "expiry = false\nexpiry = true", 13, "duplicate"),
        ("strategy", "quiet_time = '1h'\nstrategy", 6, "quiet"),
        ("expiry = false", "rewrite-all = true", 12, "rewrite-all"),
        ("expiry = false", "allow-recent-orphans = true", 12, "allow-recent-orphans"),
        ("expiry = false", "allow_mass_deletion = true", 12, "deletion"),
        ("expiry = false", 'orphans-older-than = "1h"', 12, "24 hours"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_its_line_and_what_is_right(
    sales: Site, tmp_path: Path, old: str, new: str, line: int, advice: str
) -> None:
    message = refusal(sales, tmp_path, typed((old, new)))

    assert f"line {line}" in message
    assert advice in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lines_are_counted_the_same_in_a_file_from_windows(
    sales: Site, tmp_path: Path, encoding: str
) -> None:
    text = POLICY.replace("expiry", "expirey").replace("\n", "\r\n")

    assert "line 12" in refusal(sales, tmp_path, text.encode(encoding))


def test_checking_needs_no_catalog_and_writes_nothing(site: Site, tmp_path: Path) -> None:
    path = tmp_path / "mine.toml"
    path.write_bytes(typed())
    site.warehouse.icepress.global_arguments = ("--json",)

    with site.unchanged():
        assert site.run("policy", "check", path)["status"] == "done"


def test_an_uploaded_policy_is_shown_and_holds_from_the_next_run(
    site: Site, tmp_path: Path
) -> None:
    table = site.table(files=2)
    path = tmp_path / "mine.toml"
    path.write_text("[defaults]\r\nmin-input-files = 2 # café\r\n", "utf-16")

    with site.unchanged():
        site.run("policy", "upload", path, "--dry-run")
    site.run("maintain", "db.t")
    assert not table.is_compacted()

    site.run("policy", "upload", path)
    site.run("maintain", "db.t")
    assert table.is_compacted()
    assert "min-input-files = 2 # café" in str(site.run("policy", "show"))


def test_a_bad_file_is_not_uploaded_over_a_good_one(site: Site, tmp_path: Path) -> None:
    site.policy("[defaults]\nexpiry = false")
    path = tmp_path / "mine.toml"
    path.write_bytes(typed(("expiry", "expirey")))

    with site.unchanged():
        assert "line 12" in site.run("policy", "upload", path, expect=2)["message"]


def test_a_good_file_can_be_uploaded_over_a_bad_one(site: Site, tmp_path: Path) -> None:
    stored = site.policy("[defaults")
    path = tmp_path / "mine.toml"
    path.write_bytes(typed())

    site.run("policy", "upload", path)

    assert stored.read_bytes() == typed()


@pytest.mark.parametrize("command", ["maintain", "compact", "manifests", "expire", "orphans"])
def test_an_unreadable_policy_stops_all_work(site: Site, command: str) -> None:
    table = site.table()
    table.orphan()
    site.policy('[tables."other.*"]\nexpirey = false')

    with site.unchanged():
        report = site.run(command, "db.t", expect=None)

    assert report["status"] == "failed"
    assert "policy.toml" in report["message"]
    assert "line 2" in report["message"]


def test_a_named_policy_that_is_missing_is_not_taken_for_an_empty_one(site: Site) -> None:
    site.table()

    with site.unchanged():
        report = site.run("--policy", "absent.toml", "maintain", "db.t", expect=None)

    assert report["status"] == "failed"
    assert "absent.toml" in report["message"]


def test_the_stop_button_works_while_the_policy_is_unreadable(site: Site) -> None:
    site.table()
    stored = site.policy("[defaults")

    site.run("pause", "db.t")

    stored.unlink()
    assert site.one("maintain", "db.t")["status"] == "paused"


def test_a_heading_with_commas_is_for_each_of_its_patterns(site: Site) -> None:
    for name in ("db.a", "db.b", "db.c"):
        site.table(name)
    site.policy('[tables."db.a, db.b"]\nexpiry = false\n')

    found = {name: settings(it)["expiry"][0] for name, it in site.each("inspect", "db.*").items()}

    assert found == {"db.a": "false", "db.b": "false", "db.c": "true"}


def test_a_file_of_no_bytes_is_not_uploaded_over_a_policy(site: Site, tmp_path: Path) -> None:
    site.policy("[defaults]\nexpiry = false\n")
    (tmp_path / "empty.toml").touch()

    with site.unchanged():
        assert "empty" in site.run("policy", "upload", tmp_path / "empty.toml", expect=2)["message"]
