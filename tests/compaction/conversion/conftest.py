"""Has pytest show the values in a failed assertion of this folder's checks."""

import pytest

pytest.register_assert_rewrite("tests.compaction.conversion.checks")
