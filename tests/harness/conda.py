"""Programs that Debian lacks, installed from conda-forge into build/tools when first needed."""

import shutil
import subprocess

import pytest

from harness import ROOT


def install(name, package):
    """The folder that has its bin and lib."""
    prefix = ROOT / "build" / "tools" / name
    if not (prefix / "installed").exists():
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba on PATH")
        shutil.rmtree(prefix, ignore_errors=True)
        words = ["create", "--quiet", "--yes", "--no-pyc", "--prefix", prefix, "-c", "conda-forge"]
        subprocess.run(["micromamba", *words, package], check=True)
        (prefix / "installed").touch()
    return prefix
