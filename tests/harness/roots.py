"""Root file systems of other Linuxes, and running a command inside one."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT

DEBIAN = {11: "bullseye", 12: "bookworm", 13: "trixie"}
DOWNLOAD_SECONDS = 1800

# The mounts are private, and end with the last process that uses them.
ENTER = """
for folder in proc sys dev; do mount --rbind /$folder "$0/$folder" || exit; done
exec chroot "$0" "$@"
"""


def _mirror():
    """Where this machine's apt finds Debian. Without that, debootstrap has a default."""
    words = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return subprocess.run(words, capture_output=True, text=True).stdout.split()[:1]


def debian(release, *packages):
    """
    A minimal Debian with `packages`, made once and kept in build/roots. Copy it before changing it.
    It needs root, and a download that fails skips the test.
    """
    root = ROOT / "build" / "roots" / "-".join([f"debian-{release}", *packages[:1]])
    made, wanted = root.with_suffix(".made"), ",".join(packages)
    root.parent.mkdir(parents=True, exist_ok=True)
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if made.exists() and made.read_text() == wanted:
            return root
        made.unlink(missing_ok=True)
        shutil.rmtree(root, ignore_errors=True)
        command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "debootstrap"]
        command += ["--variant=minbase", *([f"--include={wanted}"] if packages else [])]
        command += [DEBIAN[release], root, *_mirror()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=DOWNLOAD_SECONDS)
        if done.returncode:
            why = (done.stdout + done.stderr).strip().splitlines()[-1]
            pytest.skip(f"debootstrap: could not make Debian {release}: {why}")
        for package in root.glob("var/cache/apt/archives/*.deb"):
            package.unlink()
        made.write_text(wanted)
    return root


def copy(root, folder):
    subprocess.run(["cp", "-a", "--reflink=auto", root, folder], check=True)
    return Path(folder)


def busybox(folder):
    """Makes `folder` a root with one static program, and no library."""
    root = Path(folder)
    for name in ["bin", "dev", "etc", "proc", "sys", "tmp"]:
        (root / name).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    program = shutil.copy(shutil.which("busybox"), root / "bin")
    for name in subprocess.check_output([program, "--list"], text=True).split():
        if name != "busybox":
            os.symlink("busybox", root / "bin" / name)
    return root


def inside(root):
    """The words that run a command in `root`, with the host's /proc, /sys and /dev."""
    clean = ["env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"]
    return [*clean, "unshare", "--mount", "sh", "-c", ENTER, str(root)]
