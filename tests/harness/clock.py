"""A system clock that a test can set, for the programs that it starts and for nothing else."""

import os

import pytest

from harness.released import FAKETIME

needs_faketime = pytest.mark.skipif(not FAKETIME, reason="needs libfaketime")


class Clock:
    """The system clock of the programs that are given `env`."""

    def __init__(self, folder):
        self.file = folder / "faketime"
        self.set(0)
        self.env = os.environ | {
            "LD_PRELOAD": str(FAKETIME),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def set(self, offset):
        """Puts it `offset` seconds ahead of the true time."""
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{offset:+d}\n")
        draft.replace(self.file)
