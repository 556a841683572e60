"""How tables are found on a REST catalog: its configuration, prefix, namespaces and pages."""

from urllib.parse import parse_qs, urlsplit

from tests.support.catalogs.gateway import amend, error_reply, json_reply, refuse
from tests.support.catalogs.sites import properties


def query(request) -> dict[str, list[str]]:
    return parse_qs(urlsplit(request.target).query)


def serve_under(gateway, prefix: str) -> None:
    """The server's paths are then found under this prefix alone."""

    def gate(request):
        if request.operation == "GetConfig":
            return None
        if not request.target.startswith(f"/v1/{prefix}/"):
            return error_reply(400, "the prefix is wrong")
        request.target = request.target.replace(f"/{prefix}", "", 1)
        return None

    gateway.gate = gate


def test_the_servers_overrides_win_over_our_properties(rest, gateway):
    table = rest.table()
    serve_under(gateway, "catalogs/lake")
    gateway.on("GetConfig", amend(lambda body: body["overrides"].update(prefix="catalogs/lake")))

    rest("compact", table.name, *properties({"warehouse": "s3://a b/c&d", "prefix": "ours"}))

    assert query(gateway.seen("GetConfig")[0]) == {"warehouse": ["s3://a b/c&d"]}
    table.assert_compacted()


def test_our_properties_win_over_the_servers_defaults(rest, gateway):
    table = rest.table(files=0)
    gateway.on("GetConfig", amend(lambda body: body["defaults"].update(prefix="default")))

    serve_under(gateway, "default")
    assert rest("compact", table.name)["status"] == "nothing_to_do"
    serve_under(gateway, "ours")
    assert rest("compact", table.name, *properties({"prefix": "ours"}))["status"] == "nothing_to_do"


def test_headers_go_with_every_request(rest, gateway):
    table = rest.table()

    rest("compact", table.name, *properties({"header.X-Tenant": "a=b"}))

    assert {request.headers["X-Tenant"] for request in gateway.requests} == {"a=b"}


def test_tables_in_nested_namespaces_are_listed_and_maintained(rest):
    outer, inner = rest.table("a.t", files=0), rest.table("a.b.c.t")

    listed = [item["table"] for item in rest("inspect", "*")["tables"]]
    report = rest("maintain", "a.b.*.t")

    assert sorted(listed) == [inner.name, outer.name]
    assert [item["table"] for item in report["tables"]] == [inner.name]
    inner.assert_compacted()


def test_the_separator_is_the_unit_separator_unless_the_server_names_another(rest, gateway):
    table = rest.table("a.b.t", files=0)
    gateway.on("GetConfig", lambda *_: json_reply({"defaults": {}, "overrides": {}}))

    assert rest("compact", table.name)["status"] == "nothing_to_do"
    assert {request.key for request in gateway.seen("LoadTable")} == {"namespaces/a\x1fb/tables/t"}


def test_a_name_with_characters_that_a_path_must_escape(rest):
    table = rest.table("déjà.a?b#c&d")

    rest("compact", table.name)

    table.assert_compacted()


def test_every_page_of_namespaces_and_of_tables_is_read(rest, gateway):
    names = {rest.table(name, files=0).name for name in ("db.a", "db.b", "db.c", "x.a", "y.a")}

    report = rest("status", "*", *properties({"rest-page-size": 2}))

    assert {item["table"] for item in report["tables"]} == names
    for operation in ("ListNamespaces", "ListTables"):
        assert any("pageToken" in query(request) for request in gateway.seen(operation))


def test_orphan_removal_finds_a_neighbour_in_a_nested_namespace_on_a_later_page(rest):
    table = rest.table(files=1)
    rest.table("x.y.a", files=0)
    neighbour = rest.table("x.y.z", files=0, folder=f"{table.folder}inside/")

    report = rest("orphans", table.name, *properties({"rest-page-size": 1}), expect=1)

    assert neighbour.name in report["message"]


def test_orphan_removal_says_which_neighbour_it_could_not_load(rest, gateway):
    table, hidden = rest.table(files=1), rest.table("db.hidden", files=0)
    table.put("data/orphan.parquet")
    gateway.on("LoadTable", refuse(403), key="/hidden$")

    report = rest("orphans", table.name, "--older-than=0s", "--allow-recent-orphans")

    (skipped,) = report["skipped"]
    assert skipped["reason"] == "unread_neighbour"
    assert hidden.name in str(skipped)
