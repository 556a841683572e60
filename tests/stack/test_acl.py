"""What a stack writes for another account's catalog must be readable by the bucket's owner."""

import pytest

from tests.support.aws.acls import TO_THE_OWNER, acls
from tests.support.aws.emulator import ACCOUNT
from tests.support.aws.stack import FUNCTIONS
from tests.support.aws.tables import Lake, Table


@pytest.fixture
def table(lake: Lake) -> Table:
    return lake.table(files=2, properties={"icepress.min-input-files": "2"})


def test_a_stack_with_a_catalog_id_sends_it_with_every_write_to_a_table(stack, table, proxy):
    with stack.with_variables(*FUNCTIONS, ICEPRESS_CATALOG_ID=ACCOUNT):
        stack.run({"table": table.name, "expire_older_than": "0s"}).succeeded()

    table.assert_clean()
    assert set(acls(proxy, key=f"^{table.folder}")) == {TO_THE_OWNER}
