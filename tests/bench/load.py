"""
The agent's standard load: Debian's cc1plus, python3 and xz in turn, on each of two cores.

All three are stock binaries, without frame pointers or symbol tables.
"""

import random
import shlex

PROGRAMS = ("cc1plus", "python3", "xz")

CXX = """
#include <algorithm>
#include <map>
#include <regex>
#include <sstream>

std::string words(const std::string &text)
{
    std::map<std::string, int> counts;
    std::regex word("[a-z]+");
    for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at)
        counts[at->str()]++;
    std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
    std::sort(sorted.begin(), sorted.end(), [](auto &a, auto &b) { return a.second > b.second; });
    std::ostringstream out;
    for (auto &[name, count] : sorted)
        out << name << ' ' << count << '\\n';
    return out.str();
}
"""

PYTHON = """
import collections, difflib, json, re, sys

text = open(sys.argv[1]).read(400_000)
for _ in range(12):
    counts = collections.Counter(re.findall(r"[a-z]+", text))
    rows = json.loads(json.dumps([{"word": w, "count": n} for w, n in counts.items()]))
    rows.sort(key=lambda row: (-row["count"], row["word"]))
    difflib.SequenceMatcher(None, text[:12_000], text[6_000:18_000]).ratio()
"""

ROUND = (
    "g++ -O2 -S -o /dev/null load.cc; /usr/bin/python3 load.py load.txt; xz -6 <load.txt >/dev/null"
)


def command(folder, seconds=None, rounds=None, cores=2):
    """Writes the inputs into `folder`. The command runs for `seconds`, or does `rounds` a core."""
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlucmfw", k=2 + n % 9)) for n in range(20_000)]
    text = chance.choices(words, [1 / (n + 1) for n in range(len(words))], k=500_000)
    for name, content in {"load.cc": CXX, "load.py": PYTHON, "load.txt": " ".join(text)}.items():
        (folder / name).write_text(content)
    if rounds is None:
        worker = f"timeout {seconds} sh -c 'while :; do {ROUND}; done'"
    else:
        worker = f"for round in $(seq {rounds}); do {ROUND}; done"
    return ["sh", "-c", f"cd {shlex.quote(str(folder))}; {f'{worker} & ' * cores}wait"]
