"""The catalog properties of Glue. `tests/aws` has the rest of it."""

import pytest

from tests.support.catalogs.access import Keys, admit_only
from tests.support.catalogs.sites import properties


@pytest.mark.parametrize("site", ["glue"], indirect=True)
def test_glue_and_s3_each_get_their_own_keys_and_the_account_is_named(site):
    table, aws, for_glue, for_all = site.table(), site.servers.aws_proxy, Keys(), Keys()
    admit_only(aws, for_glue, service="glue")
    admit_only(aws, for_all)
    account = "000000000000"
    settings = {"glue.id": account, **for_glue.properties("glue"), **for_all.properties("client")}

    site("compact", table.name, *properties(settings))

    assert {it.json.get("CatalogId") for it in aws.seen("GetTable", "UpdateTable")} == {account}
    table.assert_compacted()
