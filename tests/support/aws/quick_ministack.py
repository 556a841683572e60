"""MiniStack's own program, less two waits for which it has no setting."""

import socketserver

from ministack.app import main
from ministack.services import scheduler

if __name__ == "__main__":
    # Otherwise each event reaches its function 40 ms late.
    socketserver.StreamRequestHandler.disable_nagle_algorithm = True
    # Otherwise it looks for schedules that are due every 10 seconds.
    scheduler._SCHEDULE_TICK_INTERVAL = 0.5
    main()
