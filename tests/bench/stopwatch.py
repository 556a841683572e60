"""Runs a command, and writes what it cost to a JSON file: stopwatch.py FILE COMMAND...

A process starts out with its parent's peak memory as its own. The benchmark is large, so it
measures through this small one.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

HANG_SECONDS = 900


def main(file: str, command: list[str]) -> int:
    read_before = bytes_read()
    start = time.perf_counter()
    child = os.posix_spawn(command[0], command, os.environ)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(HANG_SECONDS)
    _, status, usage = os.wait4(child, 0)
    cost = {
        "wall_seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        "read_bytes": bytes_read() - read_before,
    }
    Path(file).write_text(json.dumps(cost))
    return os.waitstatus_to_exitcode(status)


def bytes_read() -> int:
    """By this process and its finished children, cached or not. Only Linux counts them."""
    if sys.platform != "linux":
        return 0
    lines = Path("/proc/self/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["rchar"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
