"""The `icepress` command."""

import signal
import sys

from icepress import _native


def main() -> int:
    # The command handles Ctrl-C. Python's handler would add a traceback after it has finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
