"""
The source builds and works with the oldest libraries that docs/install.md names. Debian 11 stands
in for RHEL 9. Its GLib, libbpf, SQLite and glibc are too old, so the first three are replaced, and
libbsd gives the one function that the last lacks.
"""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from harness import ROOT, conda, roots, wait_for, workloads
from harness.marks import needs_root
from harness.servers import ADMIN_TOKEN, Server

pytestmark = [needs_root, pytest.mark.long]

LISTED = re.findall("^agent (.*)", (ROOT / ".scripts/packages").read_text(), re.M)
PACKAGES = ["make", "clang-13", "libbsd-dev"]
PACKAGES += sorted(set(" ".join(LISTED).split()) - {"clang:clang", "libglib2.0-dev", "libbpf-dev"})


def add_libraries(prefix, glib):
    def describe(name, flags, libraries):
        head = f"Name: {name}\nDescription: {name}\nVersion: 0\n"
        (prefix / f"lib/pkgconfig/{name}.pc").write_text(
            f"{head}Cflags: {flags}\nLibs: {libraries}\n"
        )

    (prefix / "lib/pkgconfig").mkdir(parents=True)
    for folder in ["include/glib-2.0", "lib/glib-2.0/include"]:
        shutil.copytree(glib / folder, prefix / "include/glib", dirs_exist_ok=True)
    for name in ["glib-2.0", "pcre", "iconv"]:
        for library in glib.glob(f"lib/lib{name}.so*"):
            shutil.copy(library, prefix / "lib", follow_symlinks=False)
    describe("glib-2.0", "-I/usr/local/include/glib", "-lglib-2.0")
    shutil.copytree("/usr/include/bpf", prefix / "include/bpf")
    shutil.copy("/usr/include/sqlite3.h", prefix / "include")
    for name in ["libbpf.a", "libsqlite3.a"]:
        shutil.copy(f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/{name}", prefix / "lib")
    describe("sqlite3", "", "/usr/local/lib/libsqlite3.a -ldl")
    describe("libbpf", "-include bsd/unistd.h", "-lbpf -lelf -lz -lbsd")


def test_both_programs_build_and_profile_on_debian_11(start_server, spawn, tmp_path):
    if "bookworm" not in Path("/etc/os-release").read_text():
        pytest.skip("only Debian 12's static libraries link on Debian 11")
    glib = conda.install("glib-2.68", "glib=2.68")
    root = roots.copy(roots.debian(11, *PACKAGES), tmp_path / "root")
    inside = roots.inside(root)
    add_libraries(root / "usr/local", glib)
    subprocess.run([*inside, "ldconfig"], check=True)

    skipped = shutil.ignore_patterns("node_modules")
    for folder in [".scripts", "agent", "collector", "include", "proto", "tests", "build/web"]:
        shutil.copytree(ROOT / folder, root / "src" / folder, ignore=skipped)
    shutil.copy(ROOT / "Makefile", root / "src")
    make = ["make", "-sC/src", "--assume-old=build/web/app.js", "TALLY_INSTALL=no", "STRICT=1"]
    subprocess.run([*inside, *make, "CLANG=clang-13", "CFLAGS=-O0"], check=True)

    (root / "token").write_text(ADMIN_TOKEN)
    words = ["/src/build/tally-collector", "--data", "/data", "--token-file", "/token"]
    collector = start_server(Server, words, prefix=inside)
    words = ["/src/build/tally-agent", "run", "--collector", collector.url, "--flush", "1s"]
    start_server(Server, [*words, "--collector-token-file", "/token"], prefix=inside)
    spawn(workloads.build("split.c"), "60")

    def whole():
        return "main;three_quarters" in collector.get("/v1/profile", format="folded").ok().text

    wait_for(whole, "a whole stack", every=0.3)
