"""icepress's own Python package, from the folder into which its wheel was unpacked."""

import sys
from importlib import import_module

from tests.bench.peers.timing import read_request, timed


def main() -> None:
    request = read_request()
    sys.path.insert(0, request["installed"])
    icepress = import_module("icepress")
    with timed():
        icepress.compact(request["table"], catalog=request["catalog"], state=request["state"])


if __name__ == "__main__":
    main()
