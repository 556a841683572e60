"""`doctor` on local tables. What it finds in S3 and Glue is tested in tests/aws."""

from tests.maintenance.site import Site
from tests.support.reports import findings


def test_a_healthy_table_has_no_complaint_and_a_cost(site: Site) -> None:
    site.table()

    examined = site.one("doctor", "db.t")

    assert {finding["level"] for finding in examined["findings"]} == {"ok"}
    (cost,) = findings(examined, "cost", "ok")
    assert "$" in cost


def test_tables_that_overlap_name_each_other(site: Site) -> None:
    folder = site.warehouse.folder
    site.table("db.outer", folder=folder / "orders")
    site.table("hr.inner", folder=folder / "orders" / "copy")
    site.table("db.beside", folder=folder / "orders_2")

    examined = site.each("doctor", expect=1)

    problems = {name: findings(it, "locations", "problem") for name, it in examined.items()}
    assert "hr.inner" in problems["db.outer"][0]
    assert "db.outer" in problems["hr.inner"][0]
    assert problems["db.beside"] == []


def test_an_overlap_is_found_with_a_table_that_was_not_asked_about(site: Site) -> None:
    table = site.table()
    site.table("hr.guest", properties={"write.data.path": f"file://{table.folder()}/guest"})

    (problem,) = findings(site.one("doctor", "db.t", expect=1), "locations", "problem")

    assert "hr.guest" in problem


def test_an_unreadable_table_is_a_problem_of_its_own(site: Site) -> None:
    broken, _ = site.table("db.a"), site.table("db.b")

    with broken.broken():
        examined = site.each("doctor", "db.*", expect=1)

    levels = {name: {it["level"] for it in table["findings"]} for name, table in examined.items()}
    assert "problem" in levels["db.a"]
    assert levels["db.b"] == {"ok"}
