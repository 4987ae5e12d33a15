"""Both programs' /metrics, as Prometheus and the shipped alert rules see them."""

import json
import re
import socket
import subprocess
from urllib.error import URLError
from urllib.parse import quote
from urllib.request import urlopen

import pytest
from harness import ROOT, wait_for
from harness.batches import Batch
from harness.marks import needs_root

RULES = [ROOT / part / "dist/alerts.yml" for part in ("agent", "collector")]


def promtool(*words, text=None):
    done = subprocess.run(["promtool", *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alerts_fire_when_they_should_and_only_then():
    promtool("test", "rules", ROOT / "tests/e2e/alerts_test.yml")


@pytest.fixture
def pair(collector, start_agent):
    collector.upload(Batch().add("main", event='odd"\\\n}'))
    agent = start_agent(collector.url, "--flush", "1s")
    wait_for(lambda: 'event="cpu-clock"' in collector.get("/metrics").text, "a batch")
    return collector, agent


@needs_root
def test_metrics_are_clean_and_have_all_that_the_alerts_use(pair):
    pages = [server.get("/metrics").ok().text for server in pair]
    for page in pages:
        promtool("check", "metrics", text=page)
    served = set(re.findall(r"^tally_\w+", "".join(pages), re.M))
    # These have series only while there are regressions, or [metric] sections.
    seldom = "collector_regression_cores|profile_weight_total|collector_metric_overflow_total"
    served |= set(re.findall(rf"^# TYPE (tally_(?:{seldom})) ", pages[0], re.M))
    used = set(re.findall(r"tally_\w+", "".join(path.read_text() for path in RULES)))
    assert len(used) > 5
    assert used - served == set()


@needs_root
def test_prometheus_scrapes_both(pair, spawn, tmp_path):
    job = {"job_name": "tally", "scrape_interval": "1s"}
    job["static_configs"] = [{"targets": [server.listen for server in pair]}]
    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"scrape_configs": [job], "rule_files": list(map(str, RULES))}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/tsdb"]
    spawn("prometheus", *flags, f"--web.listen-address={address}")

    def values(query):
        try:
            with urlopen(f"http://{address}/api/v1/query?query={quote(query)}") as reply:
                return [float(row["value"][1]) for row in json.load(reply)["data"]["result"]]
        except URLError:
            return []

    wait_for(lambda: values("up") == [1, 1], "both scrapes", every=0.3)
    ledger = 'tally_collector_ledger_total{event="cpu-clock",term="counted"}'
    assert values(ledger)[0] > 0
    assert values('tally_agent_event_running_ratio{event="page-faults"}') == [1]
