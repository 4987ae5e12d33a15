"""A system clock that a test can set, for the programs that it starts and for nothing else."""

import pytest

from harness.released import FAKETIME, clock_at

needs_faketime = pytest.mark.skipif(not FAKETIME, reason="needs libfaketime")


def shifted(offset):
    """The environment of a program whose wall clock is `offset` seconds ahead."""
    env = clock_at(f"{offset:+d}")
    del env["FAKETIME_FMT"]
    return env


class Clock:
    """The system clock of the programs that are given `env`."""

    def __init__(self, folder):
        self.file = folder / "faketime"
        self.set(0)
        self.env = shifted(0) | {
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
        }
        del self.env["FAKETIME"]

    def set(self, offset):
        """Puts it `offset` seconds ahead of the true time."""
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{offset:+d}\n")
        draft.replace(self.file)
