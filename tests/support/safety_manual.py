"""The steps of docs/safety.md, so that tests run them as they are written."""

import re

from tests.support.paths import REPOSITORY


def snippet(words: str) -> str:
    """The one block of code that has these words."""
    page = (REPOSITORY / "docs" / "safety.md").read_text()
    blocks = re.findall(r"^```\w+\n(.*?)\n```$", page, re.DOTALL | re.MULTILINE)
    (found,) = (block for block in blocks if words in block)
    return str(found)
