"""The simulated clock, in milliseconds since the Unix epoch."""

import time

HOUR_MS = 3_600_000
HOURS_PER_DAY = 24
DAY_MS = HOURS_PER_DAY * HOUR_MS
HOURS_PER_MONTH = 720
COMMITS_PER_HOUR = 6
COMMIT_INTERVAL_MS = HOUR_MS // COMMITS_PER_HOUR


def month_start_ms() -> int:
    """Midnight in UTC 30 days ago, so that days begin at the same cycles in every run."""
    today = int(time.time() * 1000) // DAY_MS * DAY_MS
    return today - HOURS_PER_MONTH * HOUR_MS


def commit_times_ms(hour_start_ms: int) -> range:
    """When the writer commits: at 5, 15 and so on minutes past the hour."""
    first = hour_start_ms + COMMIT_INTERVAL_MS // 2
    return range(first, hour_start_ms + HOUR_MS, COMMIT_INTERVAL_MS)
