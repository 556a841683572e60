"""Watches a folder, to learn what each party wrote without asking it."""

import os
from pathlib import Path

# Data files and delete files have these endings. Every other file of a table is metadata.
CONTENT_ENDINGS = (".parquet", ".puffin")

Sizes = dict[str, int]
"""Bytes, by the file's path."""


class WatchedFolder:
    def __init__(self, folder: Path) -> None:
        self.sizes: Sizes = {}
        """The files that the folder held at the last look."""
        self._folder = folder

    def look(self, now_ms: int) -> Sizes:
        """Returns the files that are new since the last look, and dates them to `now_ms`.

        Orphan removal goes by a file's time of modification, which must follow the simulated clock.
        """
        present: Sizes = {}
        new: Sizes = {}
        for folder, _, names in os.walk(self._folder):
            for name in names:
                path = f"{folder}/{name}"
                if path in self.sizes:
                    present[path] = self.sizes[path]
                else:
                    os.utime(path, (now_ms / 1000, now_ms / 1000))
                    present[path] = new[path] = Path(path).stat().st_size
        self.sizes = present
        return new


def content_files(sizes: Sizes) -> Sizes:
    """The data files and delete files among these."""
    return {path: size for path, size in sizes.items() if path.endswith(CONTENT_ENDINGS)}
