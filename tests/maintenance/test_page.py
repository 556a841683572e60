"""The page that `inspect --html` writes, in headless Chromium."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from tests.maintenance.browser import Browser, Page
from tests.maintenance.site import Site

# Each would break out of some place in which a page might put text.
MARKUP = (
    "<img src=x onerror=alert(1)><b id=planted>",
    "\"'><svg onload=alert(2) id=planted>",
    "\" id=planted x='",
    "</title></text></style></script><script id=planted>alert(3)</script>",
    "<!-- &lt;i&gt; &amp; ]]> {{7*7}} ${x} é🧊",
)
ELEMENTS = "[...document.querySelectorAll('*')].map(it => [it.tagName, ...it.getAttributeNames()])"


@pytest.fixture(scope="module")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    with closing(Browser(tmp_path_factory.mktemp("browser"))) as started:
        yield started


def show(browser: Browser, site: Site, *arguments: object, expect: int = 0) -> Page:
    path = site.warehouse.root / "page.html"
    site.run("inspect", *arguments, "--html", path, expect=expect)
    page = browser.open(path)
    assert page.evaluate("document.compatMode") == "CSS1Compat"
    assert page.requests() == [path.as_uri()]
    assert page.complaints() == []
    return page


def test_the_browser_notices_requests_and_errors(browser: Browser, tmp_path: Path) -> None:
    path = tmp_path / "bad.html"
    path.write_text("<!doctype html><img src=chart.png><script>draw()</script>")

    page = browser.open(path)

    assert page.requests() == [path.as_uri(), (tmp_path / "chart.png").as_uri()]
    assert "draw is not defined" in str(page.complaints())


def test_the_charts_are_drawn_to_scale(browser: Browser, site: Site) -> None:
    table = site.table(files=4, regions=["eu", "uk"])
    table.add({"eu": 4})
    table.add({"us": 3}, rows=300_000)

    page = show(browser, site, "db.t")

    areas = page.evaluate("""
        [...document.querySelectorAll('table:has(svg)')]
            .map(chart => [...chart.querySelectorAll('svg rect')]
            .filter(bar => bar.checkVisibility() && getComputedStyle(bar).fill != 'none')
            .map(bar => bar.getBoundingClientRect()).map(box => box.width * box.height)
            .filter(area => area > 0))
    """)
    shares = [[area / max(chart) for area in chart] for chart in areas]
    # Twelve small files and three large ones; then eight, four and three files in the partitions.
    assert pytest.approx([1, 3 / 12], abs=0.02) in shares
    assert pytest.approx([1, 4 / 8, 3 / 8], abs=0.02) in shares
    assert all(it in page.evaluate("document.body.innerText") for it in ("db.t", "region=eu"))
    assert "min-input-files" in page.evaluate("document.body.textContent")


def test_one_page_holds_every_table_of_a_pattern_and_is_all_that_is_written(
    browser: Browser, site: Site
) -> None:
    site.table("db.full")
    site.table("db.empty", files=0)
    site.table("hr.other")

    with site.table("db.broken").broken("metadata"):
        error = site.each("inspect", "db.*", expect=1)["db.broken"]["error"]["message"]
        before = site.contents()
        text = show(browser, site, "db.*", expect=1).evaluate("document.body.innerText")
        assert site.contents().items() ^ before.items() == {
            (path := site.warehouse.root / "page.html", path.read_bytes())
        }

    assert all(part in text for part in ("db.full", "db.empty", "db.broken", error))
    assert not any(part in text for part in ("hr.other", "NaN"))


def test_names_and_values_stay_text(browser: Browser, site: Site) -> None:
    def fill(database: str, texts: list[str]) -> None:
        for number, text in enumerate(texts):
            properties = {"icepress.athena-workgroup": f"group {text}"}
            site.table(f"{database}.{number} {text}", 5, [text], properties, f"column {text}")
            wrong = {"icepress.strategy": f"wrong {text}"}
            site.table(f"{database}.{number} broken", files=0, properties=wrong)

    fill("hostile", list(MARKUP))
    fill("harmless", ["x" * len(text) for text in MARKUP])

    hostile, harmless = (show(browser, site, f"{it}.*", expect=1) for it in ("hostile", "harmless"))

    assert hostile.evaluate(ELEMENTS) == harmless.evaluate(ELEMENTS)
    shown = hostile.evaluate("document.body.textContent")
    for number, text in enumerate(MARKUP):
        for part in (f"hostile.{number} {text}", f"column {text}={text}", f"group {text}"):
            assert part in shown
        assert f"wrong {text}" in shown


def test_a_page_that_cannot_be_written_is_a_failure_that_names_it(site: Site) -> None:
    site.table(files=0)
    path = site.warehouse.database / "page.html"

    assert str(path) in site.run("inspect", "db.t", "--html", path, expect=1)["message"]
