"""The rules of docs/architecture.md, and the links between the docs."""

import collections
import graphlib
import re

from harness import ROOT


def sources(*folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*.[ch]"))
    return [path.relative_to(ROOT) for path in paths if "node_modules" not in path.parts]


def includes(path):
    names = re.findall(r'^#include "(.*/.*)"', (ROOT / path).read_text(), re.M)
    return [type(path)("include" if name.startswith("tally/") else "", name) for name in names]


def part(path):
    """The folder that a file belongs to. include/tally/PART holds the headers of proto/PART."""
    return ("proto", path.parts[2]) if path.parts[0] == "include" else path.parent.parts


def test_includes_go_one_way():
    files, folders = {}, collections.defaultdict(set)
    for path in sources("agent", "collector", "include", "proto"):
        files[path] = includes(path)
        for header in files[path]:
            assert header.parts[0] in (path.parts[0], "include"), f"{path} includes {header}"
            folders[part(path)] |= {part(header)} - {part(path)}
    assert len(folders) > 10
    graphlib.TopologicalSorter(files).prepare()
    graphlib.TopologicalSorter(folders).prepare()


def test_every_link_in_the_docs_leads_somewhere_and_every_page_is_listed():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / (target or page.name)
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
                assert anchor in anchors, f"{page.name} links to {target}#{anchor}"
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
