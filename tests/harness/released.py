"""What release 1 stored and what it answered, from tests/fixtures. See the README there."""

import glob
import gzip
import json
import math
import os
import re
import shutil

from harness import ROOT, wait_for
from harness.answers import pprof_stacks, read_pprof, svg_boxes
from harness.released_changes import reconcile
from harness.servers import Agent

FIXTURES = ROOT / "tests" / "fixtures"
RECORDING = FIXTURES / "recording-v1" / "run.tally"
FAKETIME = next(iter(glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")), None)
NOW = 1767313830  # 2026-01-02T00:30:30Z, when the answers were given
SPOOL_NOW = 1800000100  # the same for the spool
FOR_EVER = ("--retention", "36500d", "--raw-retention", "36500d")


def clock_at(unix_seconds=NOW):
    """The environment of a program whose wall clock stands still."""
    return os.environ | {
        "LD_PRELOAD": FAKETIME,
        "FAKETIME": str(unix_seconds),
        "FAKETIME_FMT": "%s",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


def unzipped(path):
    return gzip.decompress((FIXTURES / path).read_bytes())


def place_sqlite_store(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tally.db").write_bytes(unzipped("fleet-v1/tally.db.gz"))


def load_clickhouse_tables(servers, database):
    """Onto one server, or onto a cluster of two shards."""
    script = "fleet-v1/" + ("one-server.sql" if len(servers) == 1 else "two-shards.sql")
    statements = (FIXTURES / script).read_text().replace("tally", database).splitlines()
    for statement in statements:
        for server in servers if statement.startswith("CREATE") else servers[:1]:
            server.request("POST", "/?insert_distributed_sync=1", statement, token="").ok()
    for dump in sorted((FIXTURES / "fleet-v1").glob("*.rowbinary.gz")):
        insert = f"INSERT INTO {database}.{dump.name.split('.')[0]} FORMAT RowBinary"
        params = {"query": insert, "insert_distributed_sync": 1}
        servers[0].request("POST", "/", unzipped(dump), params, token="").ok()


def deliver_spool(folder, collector):
    """Has an agent send the released spool."""
    agent = Agent(folder, collector.url, "--default-capture=off", env=collector.env)
    shutil.copytree(FIXTURES / "spool-v1", agent.state / "spool")
    try:
        agent.start()
        wait_for(lambda: not any((agent.state / "spool").glob("*.tally")), "the spool to drain")
    finally:
        agent.kill()


def content(body, output_format):
    """An answer in a form that JSON can hold, with one field for each thing that it says."""
    if output_format == "json":
        return json.loads(body)
    if output_format == "svg":
        return [list(box) for box in svg_boxes(body)]
    if output_format != "pprof":
        return body.decode(errors="backslashreplace").splitlines()
    profile = read_pprof(body)
    return {
        f"{profile.strings[kind.name].decode()}/{profile.strings[kind.unit].decode()}": sorted(
            [";".join(stack), value] for stack, value in pprof_stacks(profile, column).items()
        )
        for column, kind in enumerate(profile.columns)
    }


def ask(collector, path, params):
    reply = collector.request("GET", path, params=params)
    if reply.status != 200:
        return {"status": reply.status}
    return {
        "status": 200,
        "verdict": reply.headers["Tally-Verdict"],
        "body": content(reply.body, params.get("format", "json")),
    }


def _without_port(value):
    """Links name the collector's port, which is a new one each time."""
    return re.sub(r"(?<=//127.0.0.1):\d+", "", value) if isinstance(value, str) else value


def differences(old, new, where=""):
    """Yields each field of `old` that `new` lacks or has changed. `new` may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from differences(value, new.get(name, "<absent>"), f"{where}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif isinstance(old, float) and isinstance(new, float):
        # The order in which reals are added decides their last digits.
        if not math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12):
            yield f"{where}: was {old!r}, is {new!r}"
    elif _without_port(old) != _without_port(new):
        yield f"{where}: was {old!r:.600}, is {new!r:.600}"


def recorded_answers(name):
    return json.loads(unzipped(f"answers-v1/{name}.json.gz"))


def _still_promised(path, answer):
    """Release 1 added imports into the fleet's own audit. Each host's row has not changed."""
    if path == "/v1/hosts" and any(not host["agent_version"] for host in answer["body"]["hosts"]):
        return answer | {"body": {k: v for k, v in answer["body"].items() if k != "audit"}}
    return answer


def _unintended_differences(old, new, output_format):
    if old["status"] != 200 or new["status"] != 200:
        return differences(old, new)
    old_body, new_body, judged_anew = reconcile(old["body"], new["body"], output_format)
    verdict = new["verdict"] if judged_anew else old["verdict"]
    return differences(old | {"body": old_body, "verdict": verdict}, new | {"body": new_body})


# Defaults that have changed since, as the changelog tells users to write them.
RELEASED_DEFAULTS = {"/v1/diff": {"basis": "share"}}


def expect_released_answers(collector, name):
    found = [
        f"{path} {params} {difference}"
        for path, params, answer in recorded_answers(name)
        for difference in _unintended_differences(
            _still_promised(path, answer),
            ask(collector, path, params | RELEASED_DEFAULTS.get(path, {})),
            params.get("format", "json"),
        )
    ]
    assert not found, f"{len(found)} fields differ:\n" + "\n".join(found[:25])
