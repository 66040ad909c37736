"""The wall clock in the unit that the seam uses."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
