"""Skips for what a machine cannot run. The marks `alone`, `slow` and `long` are in pytest.ini."""

import os
import shutil

import pytest

from harness import machine

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

# The words that run a command as an ordinary user with no capabilities.
AS_NOBODY = (
    ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
)


def needs_command(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"needs {name} on PATH")


def needs_feature(name):
    """One of machine.FEATURES."""
    return pytest.mark.skipif(not machine.has(name), reason=f"needs {machine.FEATURES[name][0]}")
