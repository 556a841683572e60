"""Counts how often each file in a folder is opened, with Linux's inotify."""

import ctypes
import os
import select
import struct
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.bench.measure import require

IN_CLOSE_NOWRITE, IN_OPEN, IN_Q_OVERFLOW = 0x10, 0x20, 0x4000
EVENT = struct.Struct("iIII")


@contextmanager
def counting_opens(folder: Path) -> Iterator[Counter[str]]:
    """The counter is filled in, by file name, when the block ends."""
    require(sys.platform == "linux", "counting manifest reads needs Linux")
    libc = ctypes.CDLL(None, use_errno=True)
    queue = libc.inotify_init1(os.O_CLOEXEC)
    # Closes are watched only because the kernel merges an event with an equal one just before it.
    if queue < 0 or libc.inotify_add_watch(queue, bytes(folder), IN_OPEN | IN_CLOSE_NOWRITE) < 0:
        raise OSError(ctypes.get_errno(), f"cannot watch {folder}")
    events, done, opens = bytearray(), threading.Event(), Counter[str]()

    def drain() -> None:
        while select.select([queue], [], [], 0)[0]:
            events.extend(os.read(queue, 1 << 20))

    def drain_until_done() -> None:
        while not done.wait(0.02):
            drain()

    reader = threading.Thread(target=drain_until_done)
    reader.start()
    try:
        yield opens
    finally:
        done.set()
        reader.join()
        drain()
        os.close(queue)
    opens.update(_opened_names(bytes(events)))


def _opened_names(events: bytes) -> Iterator[str]:
    offset = 0
    while offset < len(events):
        _, mask, _, length = EVENT.unpack_from(events, offset)
        require(not mask & IN_Q_OVERFLOW, "events were lost: raise fs.inotify.max_queued_events")
        offset += EVENT.size + length
        if mask & IN_OPEN:
            yield events[offset - length : offset].rstrip(b"\0").decode()
