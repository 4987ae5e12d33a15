"""Programs that Debian lacks, installed from conda-forge into build/tools when first needed."""

import shutil
import subprocess

import pytest

from harness import ROOT

DOWNLOAD_SECONDS = 240


def install(name, package):
    """The folder that has its bin and lib. A download that fails skips the test."""
    prefix = ROOT / "build" / "tools" / name
    if not (prefix / "installed").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        words = ["create", "--quiet", "--yes", "--no-pyc", "--prefix", prefix]
        command = ["micromamba", *words, "--override-channels", "-c", "conda-forge"]
        command += package.split()
        try:
            subprocess.run(command, check=True, timeout=DOWNLOAD_SECONDS)
        except (OSError, subprocess.SubprocessError):
            pytest.skip(f"conda-forge: micromamba is not on PATH, or could not install {package}")
        (prefix / "installed").touch()
    return prefix
