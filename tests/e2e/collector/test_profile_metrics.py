"""[metric NAME] sections, which turn profiles into Prometheus counters."""

import json
import re
import subprocess

import pytest
import tally_pb2 as pb
from harness import COLLECTOR, ROOT, wait_for, workloads
from harness.answers import minutes_ago, store
from harness.batches import PERIOD, Batch
from harness.marks import needs_root
from harness.prometheus import Prometheus

START = minutes_ago(40)
MAX_SERIES = 500
DEFLATE = ("", "libz.so.1", 16, 16, "deflate")


@pytest.fixture
def configured(start_collector, tmp_path):
    def start(text):
        (tmp_path / "conf").write_text(text)
        return start_collector("--config", tmp_path / "conf")

    return start


def weights(collector, rule, metric="tally_profile_weight_total"):
    """{the values of the other labels: weight}"""
    lines = re.findall(
        rf'^{metric}{{rule="{rule}"(.*)}} (\S+)$', collector.get("/metrics").text, re.M
    )
    found = {tuple(re.findall(r'="((?:\\.|[^"\\])*)"', rest)): float(v) for rest, v in lines}
    assert len(found) == len(lines)
    return found


def busy(host, start=START, **fields):
    batch = Batch(host, start, labels={"zone": "z" + host}, **fields)
    batch.add(["main", DEFLATE], 30, service_name="web", cpu=1).add(
        "main;parse", 20, service_name="web"
    )
    batch.add([DEFLATE, "copy"], 5, service_name="db", comm="postgres", ending=pb.ENDING_COPY_END)
    return batch.add("main", 9, 9, "page-faults").reading(lost=2, lost_weight=2 * PERIOD)


def test_a_rule_counts_what_the_timeline_of_its_keys_does(configured):
    rules = [
        {"event": "cpu-clock"},
        {"event": "page-faults", "by": "host"},
        {"focus": "flat", "by": "service_name,zone"},
        {"group": "file", "focus": r"^libz\.so", "match": "host=a"},
        {"ignore": "parse|^postgres$", "by": "cpu"},
        {"focus": "truncated|lost"},
        {"match": "service_name=web", "by": "missing"},
    ]
    lines = [
        f"[metric r{i}]\n" + "".join(f"{k} = {v}\n" for k, v in rule.items())
        for i, rule in enumerate(rules)
    ]
    collector = configured("".join(lines))
    assert weights(collector, "r0") == {(): 0}
    store(collector, [busy("a"), busy("b"), busy("a", START + 10)])
    for index, rule in enumerate(rules):
        series = collector.json("/v1/timeline", from_=START, **rule)["series"]
        by = rule["by"].split(",") if "by" in rule else []
        expected = {tuple(row["labels"][name] for name in by): row["total"] for row in series}
        assert weights(collector, f"r{index}") == expected and all(expected.values()), rule


def test_a_batch_that_no_machine_could_have_measured_is_left_out_and_counted(configured):
    collector = configured("[metric all]\nby = service_name\n")
    store(collector, [busy("a"), Batch("bad", START).add("junk", 1, 2**63, service_name="web")])
    samples = {"web": 50, "db": 5, "[lost]": 2}
    assert weights(collector, "all") == {(name,): n * PERIOD for name, n in samples.items()}
    assert weights(collector, "all", "tally_collector_metric_implausible_batches_total") == {(): 1}


def test_a_window_that_reports_the_losses_of_a_long_stall_is_counted(configured):
    collector = configured("[metric all]\nby = service_name\n")
    lost = 600 * 10**9 // PERIOD
    batch = Batch("a", START, state=pb.HostState(cpus=1)).add("work", 5, service_name="web")
    store(collector, [batch.reading(count=10**10, lost=lost, lost_weight=lost * PERIOD)])
    assert weights(collector, "all") == {("web",): 5 * PERIOD, ("[lost]",): lost * PERIOD}


def test_a_batch_counts_once_however_late_and_other_captures_only_if_asked_for(configured):
    collector = configured(
        "[metric zip]\nfocus = deflate\n[metric close]\nmatch = capture=~close.*\n"
    )
    fresh, late = busy("a", minutes_ago(1)), busy("b", minutes_ago(600))
    for batch, samples in [
        (fresh, 35),
        (fresh, 35),
        (late, 70),
        (late, 70),
        (busy("a", capture="close"), 70),
    ]:
        collector.upload(batch)
        assert weights(collector, "zip") == {(): samples * PERIOD}
    collector.post(
        "/v1/import", b"deflate 5\n", format="folded", event="cpu-clock", capture="closed"
    ).ok()
    assert weights(collector, "close") == {(): 57 * PERIOD}
    collector.request("DELETE", "/v1/data", params={"match": "host=b"}).ok()
    assert weights(collector, "zip") == {(): 70 * PERIOD}


def test_series_are_bounded_and_any_value_stays_text(configured):
    collector = configured("[metric all]\nby = comm\n")
    batch = Batch(start=START).add("main", 1, comm='a"}\\\n# x')
    for index in range(MAX_SERIES + 99):
        batch.add("main", 1, comm=f"p{index}")
    store(collector, [batch, Batch(start=START + 10).add("main", 1, comm="p0")])
    found = weights(collector, "all")
    assert (len(found), found["p0",], found["[other]",]) == (
        MAX_SERIES + 1,
        2 * PERIOD,
        100 * PERIOD,
    )
    assert weights(collector, "all", "tally_collector_metric_overflow_total") == {(): 100 * PERIOD}
    subprocess.run(
        ["promtool", "check", "metrics"], input=collector.get("/metrics").body, check=True
    )


def test_a_pattern_sees_the_names_of_uploaded_symbols(configured):
    collector, program = configured("[metric hot]\nfocus = ^three_q\n"), workloads.build("split.c")
    listing = subprocess.check_output(["readelf", "-nsW", program], text=True)
    start = int(re.search(r"(\w{16}) .* three_quarters$", listing, re.M)[1], 16)
    nameless = (re.search(r"Build ID: (\w+)", listing)[1], "split", start, start, "")
    store(collector, [Batch().add([nameless], 3)])
    assert weights(collector, "hot") == {(): 0}
    collector.request("PUT", "/v1/symbols", program.read_bytes()).ok()
    store(collector, [Batch().add([nameless], 4)])
    assert weights(collector, "hot") == {(): 4 * PERIOD}


def test_the_shipped_sample_works_once_it_is_uncommented(configured):
    sample = (ROOT / "collector/dist/collector.conf").read_text()
    collector = configured(re.sub("^#", "", sample[sample.index("#[metric") :], flags=re.M))
    store(collector, [busy("web-1"), busy("db-1")])
    assert weights(collector, "zlib") == {("web",): 30 * PERIOD, ("db",): 5 * PERIOD}


def test_a_mistake_names_its_line_and_its_remedy(tmp_path):
    for text, remedy in [
        ("[metrics a]\nfocus = x", "[metric NAME]"),
        ("[metric]\nfocus = x", "[metric NAME]"),
        ('[metric a"b]\nfocus = x', "use letters"),
        ("[metric a]\nretention = 3d", "above the first section"),
        ("[metric a]\nfocus = (", "no closing )"),
        ("[metric a]\ngroup = dso", "function or file"),
        ("[metric a]\nevent = *", "one event"),
        ("[metric a]\nmatch = host", "selector"),
        ("[metric a]\nby = rule", "twice"),
        ("[metric a]\nby = host, host", "twice"),
        ("[metric a]\nby = __name__", "not a label"),
        ("[metric a]\nby = a,b,c,d,e", "at most 4"),
        ("\n".join(f"[metric m{i}]\nfocus = x" for i in range(51)), "at most 50"),
    ]:
        (tmp_path / "conf").write_text(text + "\n")
        words = [
            COLLECTOR,
            "--data",
            tmp_path / "data",
            "--listen=127.0.0.1:0",
            "--config",
            tmp_path / "conf",
        ]
        done = subprocess.run(words, capture_output=True, text=True, timeout=60)
        assert done.returncode == 2 and remedy in done.stderr, done.stderr
        assert re.search(r"conf:\d+: ", done.stderr)


@needs_root
@pytest.mark.long
def test_prometheus_fires_an_alert_on_a_functions_cost(configured, start_agent, spawn, tmp_path):
    collector = configured(
        "[metric hot]\nfocus = ^three_quarters$\n[metric cold]\nfocus = ^absent$\n"
    )
    load = spawn(workloads.build("split.c"), "600", stdout=subprocess.DEVNULL)
    start_agent(collector.url, "--flush", "1s", "-F", "199", "--pid", load.pid)
    # A twentieth of a core, which the function gets even on a crowded machine.
    rule = {"alert": "Costly", "expr": "rate(tally_profile_weight_total[10s]) / 1e9 > 0.05"}
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": [rule]}]}))
    prometheus = Prometheus(spawn, tmp_path, [collector], [tmp_path / "rules.yml"])

    def firing():
        return [labels["rule"] for labels, _ in prometheus.query('ALERTS{alertstate="firing"}')]

    assert wait_for(firing, "the alert", every=0.3) == ["hot"]
    load.kill()
    wait_for(lambda: firing() == [], "the alert to end", every=0.3)
