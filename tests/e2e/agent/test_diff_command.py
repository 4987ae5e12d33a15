"""`tally-agent diff` on real programs that were changed by known factors."""

import json
import subprocess

import pytest
from harness import AGENT
from harness.answers import pprof_stacks, read_pprof, svg_boxes
from harness.commands import tally
from harness.marks import needs_command, needs_root
from harness.workloads import build

pytestmark = [needs_root, pytest.mark.alone]

STEPS = "4e7"  # about a tenth of a second
REQUEST = "syscalls:sys_enter_getppid"
MOUNT_TRACEFS = 'mount -t tracefs nodev /sys/kernel/tracing && exec "$@"'
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c", MOUNT_TRACEFS, "sh"]
# The machine's speed can drift between two recordings, and then the whole does cost more.
DRIFT = 1.7


def record(path, *settings, flags=(), options=("-F", 4000), runs=5, **more):
    program = build("versions.c", *flags)
    words = ["record", "-q", "-r", runs, *options, "-o", path, "--", program, STEPS, *settings]
    tally(*words, **more)
    return path


def compare(base, new, *options):
    words = [AGENT, "diff", base, new, "--json", "-", *options]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert done.returncode in (0, 4), done.stderr
    answer = json.loads(done.stdout)
    assert (done.returncode == 4) == (answer["gate"]["outcome"] == "failed")
    assert done.stderr == answer["gate"]["message"] + "\n"
    return answer


def named(answer):
    """The significant functions, less the kernel's, whose cost follows the machine's other work."""
    return [r["name"] for r in answer["changes"] if r["significant"] and r["kind"] != "kernel"]


def against_the_rest(answer):
    return answer["changes"][0]["cost"]["ratio"] / answer["common_ratio"]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return record(tmp_path_factory.mktemp("diff") / "base.tally", runs=8)


@pytest.fixture(scope="module")
def slower(base):
    return record(base.with_name("slower.tally"), "hash=2", runs=8)


def test_one_function_of_twelve_that_doubled_is_named_alone(base, slower):
    answer = compare(base, slower)
    assert (answer["basis"], answer["per"], answer["test"]["runs"]) == ("cost", "run", 8)
    assert answer["changes"][0]["name"] == "hash" and named(answer) == ["hash"]
    assert against_the_rest(answer) == pytest.approx(2, rel=0.25)
    assert (answer["gate"]["outcome"], answer["gate"]["function"]) == ("failed", "hash")
    tally("diff", base, slower, "--fail-above", "90%")


def test_one_that_became_faster_is_an_improvement(base, slower):
    answer = compare(slower, base, "--fail-above", "70%")
    assert answer["changes"][0]["name"] == "hash" and named(answer) == ["hash"]
    assert against_the_rest(answer) == pytest.approx(0.5, rel=0.25)
    assert answer["gate"]["outcome"] != "failed"


@pytest.mark.slow
def test_a_caller_whose_cost_is_in_common_callees_comes_first(tmp_path):
    old = record(tmp_path / "old", flags=["-DLAYERED"], runs=8)
    answer = compare(old, record(tmp_path / "new", "load_config=2", flags=["-DLAYERED"], runs=8))
    assert answer["changes"][0]["name"] == "load_config" and named(answer) == ["load_config"]
    assert against_the_rest(answer) == pytest.approx(2, rel=0.25)


@pytest.mark.slow
def test_everything_can_cost_more(base, tmp_path):
    answer = compare(base, record(tmp_path / "new", "all=2.4"))
    assert 2.4 / DRIFT < answer["total_cost"]["ratio"] < 2.4 * DRIFT
    assert answer["common_ratio"] == pytest.approx(answer["total_cost"]["ratio"], rel=0.1)
    assert named(answer) == [] and answer["gate"]["outcome"] == "failed"
    assert answer["test"]["significant"] or "everything costs" in answer["total_cost"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "other"), [("-DPARSE=read_input", "read_input"), ("-DINLINED", "serve")]
)
def test_renamed_or_inlined_code_has_moved(base, tmp_path, flag, other):
    answer = compare(base, record(tmp_path / "new", flags=[flag], runs=8), "--fail-above", "2%")
    moved = {row["name"]: row["moved_with"] for row in answer["changes"] if row["moved"]}
    assert (moved["parse"], moved[other]) == (other, "parse") and named(answer) == []
    assert answer["gate"]["outcome"] != "failed" or answer["gate"]["function"] is None


@pytest.mark.slow
def test_costs_can_be_per_request(tmp_path):
    options = ("-e", f"cpu-clock/period=250000/,{REQUEST}/period=1000/")
    old = record(tmp_path / "old", options=options, runs=3, prefix=WITH_TRACEFS)
    new = record(tmp_path / "new", "requests=3", options=options, runs=3, prefix=WITH_TRACEFS)
    answer = compare(old, new, "--per", REQUEST)
    assert (answer["base_exposure"], answer["exposure"]) == (3 * 40, 3 * 120)
    assert 1 / DRIFT < answer["total_cost"]["ratio"] < 1 * DRIFT
    assert "none of that" in tally("diff", old, new, "--per", "requests", status=2).stderr


def test_a_collector_gives_the_same_answer(base, slower, collector):
    for path in (base, slower):
        collector.post("/v1/batches", path.read_bytes()).ok()
    own = compare(base, slower)
    served = collector.json(
        "/v1/diff", capture=own["captures"], base_capture=own["base"]["captures"]
    )
    assert served.keys() - own.keys() == set()
    for field in ("per", "total", "nodes", "test"):
        assert served[field] == own[field]
    assert served["total_cost"]["interval"] == pytest.approx(own["total_cost"]["interval"])
    assert served["changes"][0]["cost"]["p"] == pytest.approx(own["changes"][0]["cost"]["p"])


@pytest.mark.slow
def test_two_hosts_that_cost_more_than_eight_are_drawn_so(collector, tmp_path):
    for host in [f"old{i}" for i in range(8)] + ["new0", "new1"]:
        settings = ["all=2.4"] if "new" in host else []
        path = record(
            tmp_path / host,
            *settings,
            options=("-F", 2000, "--host", host, "--capture", "c"),
            runs=1,
        )
        collector.post("/v1/batches", path.read_bytes()).ok()
    sides = {"capture": "c", "match": "host=~new.*", "base_match": "host=~old.*"}
    answer = collector.json("/v1/diff", **sides)
    assert (answer["test"]["hosts"], answer["test"]["base_hosts"]) == (2, 8)
    assert 2.4 / DRIFT < answer["total_cost"]["ratio"] < 2.4 * DRIFT
    drawn = answer["nodes"]["total"][0] / (answer["base_scale"] * answer["nodes"]["base_total"][0])
    assert drawn == pytest.approx(answer["total_cost"]["ratio"])
    assert (
        f"was {100 / drawn:.2f}%"
        in svg_boxes(collector.get("/v1/diff", format="svg", **sides).body)[0][0]
    )


def test_every_format_scales_the_base_to_the_same_number_of_runs(base, tmp_path):
    new = record(tmp_path / "new", "all=1.5", runs=2)
    answer = compare(base, new)
    growth = answer["total"] * (1 - 1 / answer["total_cost"]["ratio"])
    assert answer["total"] < answer["base"]["total"] and "assumed" in answer["test"]["message"]

    def written(format):
        words = [AGENT, "diff", base, new, "--format", format]
        return subprocess.run(words, capture_output=True, timeout=60).stdout

    assert sum(pprof_stacks(read_pprof(written("pprof")), 1).values()) == pytest.approx(
        growth, abs=1000
    )
    columns = [map(int, line.split()[-2:]) for line in written("folded").splitlines()]
    assert sum(now - was for was, now in columns) == pytest.approx(growth, abs=1000)
    assert f"was {100 / answer['total_cost']['ratio']:.2f}%" in svg_boxes(written("svg"))[0][0]


@needs_command("perf")
def test_perf_data_and_pprof_files_are_one_run_each(tmp_path):
    for name, settings in (("old", []), ("new", ["hash=4"])):
        perf = [
            "perf",
            "record",
            "-q",
            "-N",
            "-e",
            "cpu-clock",
            "-F",
            "4000",
            "-o",
            tmp_path / name,
        ]
        subprocess.run([*perf, build("versions.c"), "1e8", *settings], check=True, timeout=60)
        tally("report", tmp_path / name, "--format", "pprof", "-o", tmp_path / f"{name}.pb")
    for suffix in ("", ".pb"):
        answer = compare(tmp_path / f"old{suffix}", tmp_path / f"new{suffix}")
        assert (answer["basis"], answer["test"]["runs"]) == ("cost", 1)
        assert answer["gate"]["function"] == "hash" and answer["gate"]["outcome"] == "failed"


@pytest.mark.slow
def test_a_doubt_says_how_many_more_runs_would_settle_it(tmp_path):
    for name, cost in (("old", 1000), ("new", 1150)):
        (tmp_path / name).write_text("".join(f"main;f{i} {cost}\n" for i in range(5)))
    assert compare(tmp_path / "old", tmp_path / "new")["basis"] == "share"
    gate = compare(tmp_path / "old", tmp_path / "new", "--basis", "cost")["gate"]
    # Runs are assumed to differ by 10%, and the growth is 10 points past the limit. Ten runs a
    # side give t = 0.10 / (0.1075 * sqrt(2 / 10)) = 2.08, just short of the 2.10 that it takes.
    assert (gate["outcome"], gate["more_runs"]) == ("unsure", 10)


def test_bad_input_is_refused_with_its_remedy(base, tmp_path):
    (tmp_path / "cut").write_bytes(base.read_bytes()[:-20])
    for words, status, text in [
        ([base], 2, "two files"),
        (["-", "-"], 2, "standard input"),
        ([base, tmp_path / "absent"], 1, "cannot read"),
        ([base, tmp_path / "cut"], 1, "cannot compare"),
        ([base, base, "-e", "cycles"], 2, "it has cpu-clock"),
        ([base, base, "--match", "comm=other"], 1, "--match"),
        ([base, base, "--fail-above", "much"], 2, "--fail-above"),
        ([base, base, "--basis", "both"], 2, "cost or share"),
        ([base, base, "-o", base], 2, "different files"),
    ]:
        assert text in tally("diff", *words, status=status).stderr


@pytest.mark.long
def test_a_hundred_comparisons_with_itself_and_with_a_doubled_function(tmp_path):
    alarms = first = 0
    latest = record(tmp_path / "first")
    for index in range(100):
        previous, latest = latest, record(tmp_path / f"same-{index}")
        same = compare(previous, latest)
        alarms += same["gate"]["outcome"] == "failed" or same["test"]["significant"] > 0
        top = compare(latest, record(tmp_path / f"doubled-{index}", "parse=2"))["changes"][0]
        first += top["name"] == "parse" and top["significant"]
    print(f"{alarms} of 100 raised a false alarm, and {first} named the doubled function first")
    assert alarms <= 5 and first >= 95
