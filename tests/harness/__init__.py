"""What the end-to-end tests and the benchmarks share."""

import os
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TALLY_BUILD", "build")
AGENT = BUILD / "tally-agent"
COLLECTOR = BUILD / "tally-collector"
SANITIZED = bool(os.environ.get("SANITIZE"))

sys.path.insert(0, str(ROOT / "build" / "generated"))


def wait_for(condition, what="the condition", seconds=60, every=0.05):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s for {what}")
        time.sleep(every)
