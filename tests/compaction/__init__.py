"""icepress on local tables that PyIceberg and Spark write, judged by what other engines read."""

import pytest

pytest.register_assert_rewrite("tests.engines.checks", "tests.engines.file_checks")
