"""The first release's programs, built from the repository's history."""

import subprocess

from harness import BUILD, ROOT

RELEASE = "1000deb"


def has_release():
    """False in a shallow clone, and in a copy of the files alone."""
    command = ["git", "-C", ROOT, "cat-file", "-e", RELEASE]
    return subprocess.run(command, capture_output=True).returncode == 0


def build_release(name, *arguments):
    """Runs make with `arguments` in a tree of that name, and returns the tree's build folder."""
    tree = BUILD / name
    if not (tree / "built").exists():
        tree.mkdir(exist_ok=True)
        files = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", tree], input=files, check=True)
        # A make that started the test would otherwise pass on its own goals' settings.
        make = ["env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", "-u", "STRICT", "make", "-s"]
        subprocess.run([*make, "-C", tree, "TALLY_INSTALL=no", *arguments], check=True)
        (tree / "built").touch()
    return tree / "build"
