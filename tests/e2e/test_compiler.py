"""
GCC 14.2, the compiler of Debian 13, turns `1 + (flag ? p->n : 0)` into `1 + flag * p->n`, which
reads p->n even when p is null. It does so at every level of optimization, and no flag stops it.
Write such an expression with `if`.
"""

import re
import subprocess

import pytest
from harness import ROOT

FAULTY = "unsigned f(_Bool flag, unsigned *p) { return 1 + (flag ? *p : 0); }"


def dump(*arguments, **options):
    """The functions as GCC has simplified them, each after the rules that it applied."""
    command = ["gcc", "-O2", "-fsyntax-only", "-fdump-tree-original-folding=/dev/stdout"]
    return subprocess.check_output([*command, *arguments], cwd=ROOT, text=True, **options)


@pytest.mark.long
def test_no_source_has_the_expression_that_gcc_14_miscompiles():
    sample = dump("-xc", "-", input=FAULTY)
    if "flag * " not in sample:
        pytest.skip("this compiler does not have the fault")
    rule = re.findall(r"Applying pattern match.pd:\d+,", sample)[-1]
    flags = subprocess.check_output(["pkg-config", "--cflags", "glib-2.0"], text=True).split()
    flags += ["-D_GNU_SOURCE", "-I.", "-Iinclude", "-Ibuild/generated"]
    sources = [p for part in ("agent", "collector", "proto") for p in (ROOT / part).rglob("*.c")]
    found = [
        f"{source.relative_to(ROOT)}: {function}"
        for source in sources
        if "node_modules" not in source.parts
        for function in re.findall(rf"{rule}.*?;; Function (\w+)", dump(*flags, source), re.S)
    ]
    assert found == []
