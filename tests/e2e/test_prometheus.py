"""Both programs' /metrics, as Prometheus, the shipped alert rules and the dashboard see them."""

import json
import math
import re
import subprocess

import pytest
from harness import ROOT, wait_for
from harness.answers import minutes_ago, store, windows
from harness.batches import PERIOD, Batch
from harness.marks import needs_root
from harness.prometheus import Prometheus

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
    # Names from the log folders can be dropped with no --kubernetes too.
    assert "tally_agent_kubernetes_skipped_total" in served
    # Only an agent with --kubernetes has this one, and test_kubernetes.py looks for it there.
    served.add("tally_agent_kubernetes_connected")
    used = set(re.findall(r"tally_\w+", "".join(path.read_text() for path in RULES)))
    assert len(used) > 5
    assert used - served == set()


@needs_root
def test_prometheus_scrapes_both(pair, spawn, tmp_path):
    values = Prometheus(spawn, tmp_path, pair, RULES).values
    wait_for(lambda: values("up") == [1, 1], "both scrapes", every=0.3)
    ledger = 'tally_collector_ledger_total{event="cpu-clock",term="counted"}'
    assert values(ledger)[0] > 0
    assert values('tally_agent_event_running_ratio{event="page-faults"}') == [1]


def history_with_a_regression():
    for host in "abc":
        for minute, batch in enumerate(windows(host, minutes_ago(130), 120, 60, ended=False)):
            batch.add("main;steady", 5000, service_name="api")
            yield batch.add("main;parse", 4000 if minute > 70 else 1000, service_name="api")


def losing_a_quarter(lost):
    batch = Batch("live", minutes_ago(0)).add("main;parse", 3 * lost)
    return batch.reading(lost=lost, lost_weight=lost * PERIOD)


def test_every_query_of_the_grafana_dashboard_has_an_answer(start_collector, spawn, tmp_path):
    (tmp_path / "conf").write_text("[metric parsing]\nfocus = parse\n")
    collector = start_collector("--config", tmp_path / "conf", "--regression-scan", "500ms")
    store(collector, list(history_with_a_regression()))
    # Prometheus extrapolates a counter differently while it is near zero.
    store(collector, [losing_a_quarter(10**6)])
    prometheus = Prometheus(spawn, tmp_path, [collector])
    wait_for(lambda: prometheus.values("up"), "a scrape", every=0.3)

    dashboard = json.loads((ROOT / "collector/dist/grafana-dashboard.json").read_text())
    job = dashboard["templating"]["list"][1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", job).groups()
    variables = {"job": prometheus.query(metric)[0][0][label], "__rate_interval": "5m"}
    variables["__range"] = "6h"
    unanswered = [(p["title"], t) for p in dashboard["panels"] for t in p.get("targets", [])]
    assert len(unanswered) > 30
    legends = {}

    def answer(title, target):
        rows = prometheus.query(re.sub(r"\$(\w+)", lambda name: variables[name[1]], target["expr"]))
        for labels, value in rows:
            legend = re.sub("{{(.*?)}}", r"{\1}", target.get("legendFormat", "")).format(**labels)
            legends[title, legend] = value
        return rows and all(math.isfinite(value) for _, value in rows)

    def all_are_answered():
        store(collector, [losing_a_quarter(25)])
        collector.get("/v1/profile", format="none").error(400)
        unanswered[:] = [query for query in unanswered if not answer(*query)]
        print("unanswered:", [title for title, _ in unanswered])
        return not unanswered

    wait_for(all_are_answered, "data in every panel", every=0.5)
    assert legends["Samples lost or dropped", "cpu-clock lost"] == pytest.approx(0.25)
    assert legends["Time that events ran", "cpu-clock"] == pytest.approx(1)
    assert legends["Silent hosts by name", "a"] == 1
    assert legends["CPU regressions, in cores", "api: parse"] > 0.4
