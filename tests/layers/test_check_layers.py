"""The check must fail on each kind of fault, or its silence in CI would mean nothing."""

import subprocess
import sys

from tests.support.paths import REPOSITORY

TWO_LAYERS = {
    "lib.rs": "mod low;\n\npub mod high;\n",
    "low/mod.rs": "mod a;\nmod b;\n\npub(crate) use a::A;\npub(crate) use b::B;\n",
    "low/a.rs": "pub(crate) struct A;\n",
    "low/b.rs": "use super::A;\n\npub(crate) struct B(A);\n",
    "high.rs": "use crate::low::{A, B};\n\npub struct High(A, B);\n",
}


def faults(tmp_path, changes):
    for name, code in (TWO_LAYERS | changes).items():
        file = tmp_path / "icepress" / "src" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(code)
    command = [sys.executable, REPOSITORY / "tools" / "check-layers", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == (1 if done.stderr else 0)
    return done.stderr


def test_imports_that_only_go_down_pass(tmp_path):
    assert faults(tmp_path, {}) == ""


def test_a_circle_is_found_through_a_re_export(tmp_path):
    found = faults(tmp_path, {"low/a.rs": "use crate::low::{self, B};\npub(crate) struct A(B);\n"})

    assert "circle of imports" in found
    assert "low::a -> low::b" in found


def test_an_import_of_a_later_layer_is_found_without_a_use(tmp_path):
    changes = {"high.rs": "pub struct High;\n", "low/a.rs": "pub struct A(crate::high::High);\n"}

    assert faults(tmp_path, changes) == "icepress: low::a imports high, which is in a later layer\n"


def test_comments_text_and_tests_import_nothing(tmp_path):
    code = (
        "#[cfg(test)]\nuse crate::high::High;\n\n"
        "/// See [`crate::high::High`].\npub(crate) struct A;\n\n"
        'const NAME: &str = "crate::high::High";\n\n'
        "#[cfg(test)]\nmod tests {\n    use crate::high::High;\n}\n"
    )

    assert faults(tmp_path, {"low/a.rs": code}) == ""
