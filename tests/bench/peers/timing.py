"""How a peer's script gets its request and gives its cost."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def read_request() -> dict[str, Any]:
    return dict(json.loads(Path(sys.argv[1]).read_text()))


@contextmanager
def timed() -> Iterator[None]:
    """Prints the time of the block alone, so that starting Python is not held against a peer."""
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(json.dumps({"wall_seconds": wall, "cpu_seconds": cpu}))
