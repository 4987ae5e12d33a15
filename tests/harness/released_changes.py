"""
The ways in which today's answers differ from release 1's on purpose. Each function takes both
answers, and removes one such difference after checking what it still can.
"""

import copy
import itertools
import re

from harness.answers import json_stacks, top_cost

DROPPED = "[dropped]"
SIDES = ("value", "base_value")
NEW_FINDINGS = {
    "leader_stacks",
    "selection_ignored",
    "hosts_lack_event",
    "range_widened",
    "capture_stopped",
    "captures_overlap",
}
REWORDED_ADVICE = ("raise -m", "install debug symbols", "most end in code with no unwind rule")


def _forget(names, *objects):
    for each in objects:
        for name in names:
            each.pop(name, None)


def _rows(body):
    return body.get("functions") or [row for row in [body.get("function")] if isinstance(row, dict)]


def _whole_holds_dropped_samples(old, new):
    if new.get("whole", 0) > old.get("whole", 0):
        _forget(["whole", "share_of_whole"], old)
        _forget(["self_share_of_whole", "total_share_of_whole"], *_rows(old))


def _profile_holds_dropped_samples(old, new):
    """The other stacks and costs are as they were, but are shares of a larger total."""
    if not new.get("dropped") or isinstance(new["dropped"], list):
        return
    for body in (old, new):
        if "nodes" in body:
            stacks = json_stacks(body)
            body["stacks"] = {";".join(s): v for s, v in stacks.items() if s != (DROPPED,)}
            body["functions"] = [row for row in body["functions"] if row["name"] != DROPPED]
    if "nodes" in old and "[other]" in old["names"]:
        # The frame takes one of the few places, and so pushes others into "[other]".
        old["functions"].pop()
        new["functions"].pop()
        _forget(["stacks"], old)
    new["total"] -= new["dropped"]
    _forget(["samples", "nodes", "names", "kinds", "share_of_whole"], old)
    _forget(["self_share", "total_share", "self_interval", "total_interval"], *_rows(old))


def _diff_holds_dropped_samples(old, new):
    if "base" not in old or not (new["dropped"] or new["base"]["dropped"]):
        return
    for body in (old, new):
        stacks = json_stacks(body, "base_")
        body["base_stacks"] = {";".join(s): v for s, v in stacks.items() if s != (DROPPED,)}
        body["changes"] = {
            change["name"]: [change[of][side] for of in ("self", "total") for side in SIDES]
            for change in body["changes"]
        }
    new["base"]["total"] -= new["base"]["dropped"]
    _whole_holds_dropped_samples(old["base"], new["base"])
    _forget(["samples", "share_of_whole"], old["base"])


def _timeline_names_losses(old, new):
    """Where their series have [lost] or [dropped] for a label of samples, they had none."""
    if not isinstance(new.get("dropped"), list):
        return
    merged = {}
    for series in new["series"]:
        labels = {k: "" if v in ("[lost]", DROPPED) else v for k, v in series["labels"].items()}
        into = merged.setdefault(str(labels), series)
        into["labels"] = labels
        if into is not series:
            into["total"] += series["total"]
            pairs = zip(into["values"], series["values"], strict=True)
            into["values"] = [b if a is None else a + (b or 0) for a, b in pairs]
    new["series"] = list(merged.values())


def _timeline_holds_dropped_samples(old, new):
    """They are in the series that has their host, so all series together grow by that much."""
    if not isinstance(new.get("dropped"), list) or not any(new["dropped"]):
        return
    before = {str(series["labels"]): series for series in old["series"]}
    added = [0] * len(new["dropped"])
    for series in new["series"]:
        was = before.pop(str(series["labels"]), {"values": [0] * len(added)})
        growth = [(a or 0) - (b or 0) for a, b in zip(series["values"], was["values"], strict=True)]
        assert min(growth) >= 0 and series.get("function_totals") == was.get("function_totals")
        added = [a + b for a, b in zip(added, growth, strict=True)]
    assert not before and added == [value or 0 for value in new["dropped"]]
    new["total"] -= sum(added)
    _forget(["series"], old)


def _intervals_allow_for_loss(old, new):
    """They are wider where samples are missing, and a group's member has none."""
    events = new.get("audit", {}).get("events", [])
    samples = [event["samples"] or {} for event in events]
    codes = {finding["code"] for finding in new.get("audit", {}).get("findings", [])}
    if "leader_stacks" in codes or any(s.get("lost") or s.get("dropped") for s in samples):
        _forget(["self_interval", "total_interval"], *_rows(old))


def _intervals_have_a_continuity_correction(old, new):
    """Each holds the old one, and is under twice as wide."""
    rows = {(row["name"], row["kind"]): row for row in _rows(new)}
    for was, field in itertools.product(_rows(old), ["self_interval", "total_interval"]):
        if was.get(field) and (now := rows.get((was["name"], was["kind"]))):
            (low, high), (new_low, new_high) = was.pop(field), now[field]
            assert new_low <= low + 1e-6 and high <= new_high + 1e-6
            assert new_high - new_low <= 2 * (high - low)


def _rates_are_spread_over_windows(old, new):
    if "outliers" in old:
        _forget(["rates"], *old["series"])


def _findings_say_more(old, new):
    """Advice suits its reader, nameless files are listed, and a share says what it is of."""
    for each in old["findings"]:
        if each["advice"].startswith(REWORDED_ADVICE):
            del each["advice"]
    for each in new["findings"]:
        if each["code"] == "symbols_missing":
            each["message"] = each["message"].split(": ")[0]
        if each["message"].endswith("and still have none"):
            # Functions that uploaded symbols have named no longer count.
            (was,) = (found for found in old["findings"] if found["code"] == each["code"])
            assert each["share"] < was["share"]
            _forget(["message", "share"], was)
        if each["code"] == "stacks_missing":
            each["message"] = re.sub(r"\(.*, with (.*) of the weight\)", r"(\1)", each["message"])


def _audit_is_of_the_selection(old, new):
    """There are new findings, and a loss is held against what is selected, and 100% means all."""
    old, new = old.get("audit", old), new.get("audit", new)
    if "findings" not in old:
        return False
    _findings_say_more(old, new)
    for each in old["findings"]:
        if 0.9995 < (each.get("share") or 0) < 1:
            each["message"] = each["message"].replace("100.0%", "over 99.9%")
    was = copy.deepcopy(new["findings"])
    new["findings"] = [each for each in new["findings"] if each["code"] not in NEW_FINDINGS]
    for audit in (old, new):
        if any("of what is selected" in each["message"] for each in was):
            audit["findings"] = [f for f in audit["findings"] if f["code"] != "samples_lost"]
    if was != new["findings"]:
        _forget(["verdict"], old)
    return was != new["findings"]


def _table(lines):
    """Times are rounded in a table, and its heading and shares are checked in the JSON."""
    rows = [line.split(None, 6) for line in lines if not line.startswith("#")]
    return {row[6]: top_cost(row[0]) for row in rows if row[6] != DROPPED}


def _text(old, new, output_format):
    if output_format == "top" and any("95% within" in line for line in old):
        old, new = _table(old), _table(new)
        rounded = {name for name in old if abs(new.get(name, 0) - old[name]) <= 0.005 * old[name]}
        return old, new | {name: old[name] for name in rounded}
    if any(line == "#     raise -m, or sample less often" for line in old):
        return tuple(
            [line for line in lines if " -m" not in line and "(-m)" not in line]
            for lines in (old, new)
        )
    if output_format == "folded":
        # The sources that gave this stack a weight of 2^63 are implausible, and so left out.
        old = [re.sub(r"^app;huge \d{20,}$", "app;huge", line) for line in old]
        new = [re.sub(r"^app;huge \d{1,3}$", "app;huge", line) for line in new]
        return old, [line for line in new if not line.startswith(DROPPED)]
    if output_format == "pprof":
        return old, {name: [r for r in rows if r[0] != DROPPED] for name, rows in new.items()}
    if output_format == "svg" and any(title.startswith(DROPPED) for title, _ in new):
        return tuple(
            [[title.rsplit(" (", 1)[0], n] for title, n in boxes[1:] if DROPPED not in title]
            for boxes in (old, new)
        )
    if output_format == "csv":
        rate = old[0].split(",").index("rate")
        return tuple(
            [row[:rate] + row[rate + 1 :] for row in (line.split(",") for line in lines)]
            for lines in (old, new)
        )
    return old, new


def reconcile(old, new, output_format):
    """Returns both bodies without those differences, and whether the verdict may differ."""
    if output_format != "json":
        return *_text(old, new, output_format), False
    old, new = copy.deepcopy(old), copy.deepcopy(new)
    for change in (
        _whole_holds_dropped_samples,
        _diff_holds_dropped_samples,
        _profile_holds_dropped_samples,
        _timeline_names_losses,
        _timeline_holds_dropped_samples,
        _intervals_allow_for_loss,
        _intervals_have_a_continuity_correction,
        _rates_are_spread_over_windows,
    ):
        change(old, new)
    if "base" in old:
        _audit_is_of_the_selection(old["base"], new["base"])
    judged_anew = [_audit_is_of_the_selection(old, new)]
    judged_anew += map(_audit_is_of_the_selection, old.get("runs", []), new.get("runs", []))
    return old, new, any(judged_anew)
