"""A stack has its own catalog and state folder, so a flag that names another is not dropped."""

import pytest

from tests.support.cli import Icepress


@pytest.fixture(params=["--stack", "ICEPRESS_STACK"])
def beside_a_stack(request, stack, proxy, tmp_path):
    """Runs the command line with the stack named by the flag, or by the variable."""
    is_typed = request.param == "--stack"
    icepress = Icepress(tmp_path / "home", "--json", *([f"--stack={stack.name}"] * is_typed))
    variables = {"AWS_ENDPOINT_URL": proxy.url}
    if not is_typed:
        variables["ICEPRESS_STACK"] = stack.name

    def run(*arguments, expect=0, env=None):
        return icepress(*arguments, expect=expect, env=variables | (env or {})).report

    return run


@pytest.mark.parametrize("flag", ["--catalog", "--state"])
def test_another_catalog_or_state_folder_is_a_usage_error(
    beside_a_stack, lake, proxy, warehouse, flag
):
    table = lake.table()
    typed = flag, warehouse.uri if flag == "--catalog" else warehouse.root / "state"

    for words in ((*typed, "maintain", table.name), ("maintain", table.name, *typed)):
        message = beside_a_stack(*words, expect=2)["message"]
        assert flag in message
        assert "stack" in message.lower()

    assert proxy.seen("PutObject", "UpdateTable") == []


def test_glue_may_be_typed_since_it_is_the_stacks_catalog(beside_a_stack, stack, lake):
    table = lake.table()

    beside_a_stack("--catalog", "glue", "maintain", table.name)

    table.assert_compacted()
    assert any(key.startswith("history/") for key in stack.state())


def test_the_stack_wins_over_variables_for_the_catalog_and_the_state(
    beside_a_stack, stack, lake, warehouse
):
    table, state = lake.table(files=1), warehouse.root / "state"
    variables = {"ICEPRESS_CATALOG": warehouse.uri, "ICEPRESS_STATE": str(state)}

    beside_a_stack("pause", table.name, env=variables)

    assert stack.state()
    assert not state.exists()
