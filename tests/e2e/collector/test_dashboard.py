"""The dashboard in Chromium, against real collectors. The scenarios are in tests/browser."""

import json
import os
import re
import shutil
import subprocess
import time

import pytest
from harness import AGENT, ROOT, pprofs, workloads, worlds
from harness.batches import Batch
from harness.servers import ADMIN_TOKEN, Agent, Collector, Opened

BASE64_TOKEN = "a+token/in+base64+for+tests="
DECLARATION = re.compile(r'^(scenario|slowScenario|longScenario)\(\s*"(\w+)",\s*"([^"]+)"', re.M)
MARKS = {"scenario": (), "slowScenario": pytest.mark.slow, "longScenario": pytest.mark.long}
SCENARIOS = [
    pytest.param(world, name, id=name.replace(" ", "_"), marks=MARKS[kind])
    for path in sorted((ROOT / "tests/browser/scenarios").glob("*.ts"))
    for kind, world, name in DECLARATION.findall(path.read_text())
]
# Scenarios of one world run together, so that each world is set up once.
SCENARIOS.sort(key=lambda scenario: scenario.values[0])


@pytest.fixture(scope="module")
def driver():
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium-headless-shell"))
    if not chromium:
        pytest.skip("needs chromium-headless-shell on PATH, or a Chromium in CHROMIUM")
    with subprocess.Popen(
        ["node", "--enable-source-maps", ROOT / "build/web/driver.js", chromium],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"NODE_PATH": str(ROOT / "collector/web/node_modules")},
        text=True,
    ) as process:
        yield process


def start_live(collector, folder, at_end):
    if os.geteuid() != 0:
        pytest.skip("needs root, to profile the whole host")
    program = workloads.build("split.c", name="dashboard-load")
    load = subprocess.Popen([program, "600"], stdout=subprocess.DEVNULL)
    at_end(load.wait)
    at_end(load.kill)
    agent = Agent(folder / "agent", collector.url, "--host", "real-1", "--flush", "1s", "-F", "99")
    at_end(agent.kill)
    agent.start()


def open_an_incident(collector, folder, start):
    worlds.incident(collector, start)
    export = collector.get("/v1/export", from_=start, to=start + 1200, match="host=web-1").ok()
    (folder / "incident.tally").write_bytes(export.body)
    return Opened(folder / "opened", folder / "incident.tally").start()


def profile_with_no_symbols(collector, folder, start):
    """One host of today and one of two days ago. The program is left in `folder`, to upload."""
    program, main, loop, stir = pprofs.inlined_frames()
    shutil.copy(program, folder)
    for host, at in [("new", start), ("old", start - 2 * 86400)]:
        collector.upload(Batch(host, at, last=True).add([main, stir], 75).add([main, loop], 25))


@pytest.fixture(scope="module")
def world(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    flags = []
    if request.param in ("locked", "unused"):
        (folder / "token").write_text(BASE64_TOKEN)
        flags = ["--token-file", folder / "token"]
    collector = Collector(folder, *flags)
    collector.token = BASE64_TOKEN
    request.addfinalizer(collector.kill)
    collector.start()
    start = int(time.time()) // 600 * 600 - 3000
    if request.param == "unused" and os.geteuid() != 0:
        pytest.skip("needs root, to profile the whole host")
    if request.param == "live":
        start_live(collector, folder, request.addfinalizer)
    elif request.param == "lines":
        profile_with_no_symbols(collector, folder, start)
    elif request.param == "opened":
        collector = open_an_incident(collector, folder, start - 2 * 3600)
        request.addfinalizer(collector.kill)
    elif request.param not in ("none", "empty", "unused"):
        getattr(worlds, request.param)(collector, start)
    return {
        "url": collector.url,
        "token": collector.token,
        "start": start,
        "pid": collector.process.pid,
        "folder": str(folder),
        "agent": str(AGENT),
    }


@pytest.mark.parametrize(("world", "name"), SCENARIOS, indirect=["world"])
def test_scenario(driver, world, name, tmp_path):
    order = {"name": name, "world": world, "screenshot": str(tmp_path / "failure.png")}
    print(json.dumps(order), file=driver.stdin, flush=True)
    result = json.loads(driver.stdout.readline())
    print("\n".join(result["notes"]))
    if result["failure"]:
        pytest.fail(result["failure"], pytrace=False)


def test_the_page_is_public_and_runs_only_its_own_script(start_collector, tmp_path):
    (tmp_path / "token").write_text(ADMIN_TOKEN)
    collector = start_collector("--token-file", tmp_path / "token")
    page = collector.request("GET", "/", token="").ok()
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    files = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert sorted(files) == ["app.css", "app.js", "icon.svg"]
    for name in files:
        assert collector.request("GET", f"/{name}", token="").ok().body
