"""What the agent leaves undone until it is needed."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import AGENT
from harness.commands import tally
from harness.machine import need
from harness.marks import needs_root

SHOW_MAPS = ["--", "sh", "-c", "cat /proc/$PPID/maps"]


@pytest.fixture(autouse=True)
def may_count():
    need("own_tasks")


def test_libcurl_and_libpfm_are_loaded_only_for_what_needs_them():
    plain = tally("stat", *SHOW_MAPS).stdout
    assert "libglib" in plain and not re.search("libcurl|libpfm", plain)
    assert "libpfm" in tally("stat", "-e", "perf::page-faults", *SHOW_MAPS).stdout


def test_libcurl_finds_what_keeps_it_from_starting_openssl():
    exported = subprocess.check_output(["nm", "--dynamic", "--defined-only", AGENT], text=True)
    assert "libssh2_init" in exported


@needs_root
def test_without_libpfm_only_vendors_names_are_refused():
    maps = tally("stat", "-e", "perf::page-faults", *SHOW_MAPS).stdout
    library = Path(re.search(r"/\S*libpfm\S*", maps)[0])
    hide = f'mount --bind {os.devnull} {library} && exec "$@"'
    without = ["unshare", "--mount", "sh", "-c", hide, "sh"]
    tally("stat", "--", "true", prefix=without)
    refusal = tally("stat", "-e", "perf::page-faults", "--", "true", prefix=without, status=2)
    assert "libpfm.so.4" in refusal.stderr and "unknown event" in refusal.stderr
