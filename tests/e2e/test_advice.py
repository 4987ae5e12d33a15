"""Advice names only settings that its reader has, and following it clears the finding."""

import ast
import re
import subprocess

import pytest
import tally_pb2 as pb
from harness import COLLECTOR, ROOT, chains, workloads
from harness.batches import Batch
from harness.commands import audited, tally
from harness.machine import need

LITERALS = r'(?:"(?:[^"\\\n]|\\.)*"\s*)+'
FLAG = r"(?<![\w%-])(--[a-z][a-z-]*|-[a-zA-Z])(?![\w-])"
BRIEF_CHILDREN = ["sh", "-c", "for i in $(seq 300); do /bin/true; done"]
SOME_SAMPLES = ["-c", 1_000_000]


def texts(source):
    source = re.sub(r"/\*.*?\*/|#include.*?\n", "", source.read_text(), flags=re.S)
    return [ast.literal_eval(f"({text})") for text in re.findall(LITERALS, source)]


def flags(text):
    return set(re.findall(FLAG, text))


def finding(audit, code):
    return next((found for found in audit["findings"] if found["code"] == code), None)


def test_every_flag_and_key_in_advice_exists_for_its_reader():
    folder = ROOT / "proto" / "audit"
    wordings = texts(folder / "advice.c")
    for_captures, for_recordings = wordings[::2], wordings[1::2]
    of_record = flags(tally("record", "--help").stdout)
    assert {"-m", "--stack-size"} <= flags(" ".join(for_recordings)) <= of_record
    assert not re.search(r"call_graph|/v1/", " ".join(for_recordings))

    # Any other text may be shown by a server, so it says which program a flag belongs to.
    sources = [source for source in folder.glob("*.c") if source.name != "advice.c"]
    served = for_captures + [text for source in sources for text in texts(source)]
    of_collector = flags(subprocess.check_output([COLLECTOR, "--help"], text=True))
    for text in served:
        text = text.replace("perf record --call-graph", "")
        assert flags(text) <= (of_collector if re.search("collector('s)? -", text) else set()), text

    of_run = flags(tally("run", "--help").stdout)
    keys = re.findall(r"\b(call_graph|flush|\w+-(?:budget|limit|size))\b", " ".join(served))
    assert keys
    assert {"--" + key.replace("_", "-") for key in keys} <= of_run | of_collector
    routes = "".join(path.read_text() for path in ROOT.glob("[acp]*/*/**/openapi.json"))
    for route in re.findall(r"/v1/[a-z/]*[a-z]", " ".join(served)):
        assert f'"{route}' in routes


def test_one_loss_has_advice_for_each_reader(collector, tmp_path):
    batch = Batch().add("main;work", 200).reading(lost=50, lost_weight=500_000_000)
    (tmp_path / "run.tally").write_bytes(batch.upload())
    collector.upload(batch)
    served = finding(collector.json("/v1/profile")["audit"], "samples_lost")["advice"]
    assert "frequency" in served and not flags(served)
    reported = finding(audited("report", tmp_path / "run.tally"), "samples_lost")["advice"]
    assert flags(reported) == {"-m", "-c"}
    assert reported in tally("report", tmp_path / "run.tally").stdout


def test_a_larger_ring_or_a_longer_period_ends_the_loss():
    need("own_tasks")
    # The workload stops the agent, so all of its samples must fit the ring.
    work = [workloads.build("steps.c"), "stop", "pages=2000", "continue"]

    def loss(pages, period):
        words = ["-e", "page-faults:u", "--call-graph", "none", "-m", pages, "-c", period]
        return finding(audited("record", "-o", "/dev/null", *words, *work), "samples_lost")

    assert flags(loss(2, 1)["advice"]) == {"-m", "-c"}
    assert not loss(64, 1)
    assert not loss(2, 100)


@pytest.mark.parametrize("remedy", [["-a"], ["-c", 20_000]], ids=["-a", "-c"])
def test_each_remedy_for_brief_tasks_works(remedy):
    need("whole_host")

    def brief(*words):
        words = ["-o", "/dev/null", "--call-graph", "none", *words, *BRIEF_CHILDREN]
        found = finding(audited("record", *words), "short_lived_tasks")
        return found if found and found["severity"] == "warning" else None

    assert remedy[0] in flags(brief()["advice"])
    assert not brief(*remedy)


def test_a_stripped_program_is_named_until_it_has_symbols(collector, tmp_path):
    need("own_tasks")
    whole, stripped, recording = workloads.build("split.c"), tmp_path / "bare", tmp_path / "run"
    subprocess.run(["strip", "-o", stripped, whole], check=True)
    words = ["-o", recording, "--capture", "bare", *SOME_SAMPLES]

    recorded = finding(audited("record", *words, stripped, 0.2), "symbols_missing")
    assert float(re.search(r": (?:over )?([\d.]+)% in bare", recorded["message"])[1]) > 80
    assert "unstripped" in recorded["advice"]
    assert finding(audited("report", recording), "symbols_missing") == recorded

    def served(**params):
        return finding(
            collector.json("/v1/profile", capture="bare", **params)["audit"], "symbols_missing"
        )

    collector.post("/v1/batches", recording.read_bytes()).ok()
    assert served()["message"] == served(detail="lines")["message"] == recorded["message"]
    assert "PUT /v1/symbols" in served()["advice"]
    collector.request("PUT", "/v1/symbols", whole.read_bytes()).ok()
    assert not served()
    assert not finding(audited("record", *words, whole, 0.2), "symbols_missing")


def test_the_files_are_those_of_the_selection_and_add_up(collector):
    batch = Batch().add("main;named", 50, comm="app")
    for number, samples in enumerate([20, 15, 10, 3, 2]):
        frame = (f"{number:040x}", f"lib{number}.so", 0x1000, 0x1000, "")
        batch.add([frame], samples, comm="app" if number else "other")
    collector.upload(batch)

    def message(**params):
        audit = collector.json("/v1/profile", **params)["audit"]
        return finding(audit, "symbols_missing")["message"]

    assert message().startswith("50.0% of the weight")
    assert message().endswith(
        ": 20.0% in lib0.so, 15.0% in lib1.so, 10.0% in lib2.so, 5.0% elsewhere"
    )
    assert message(match="comm=other").endswith(": 100.0% in lib0.so")


def test_a_count_of_samples_agrees_with_its_percentage(collector):
    heavy = Batch(host="a").add("main;deep", 100, weight=3_000_000_000, ending=pb.ENDING_DEPTH)
    collector.upload(heavy, Batch(host="b").add("main;work", 100, weight=1_000_000_000))
    message = finding(collector.json("/v1/audit"), "stacks_missing")["message"]
    assert message.startswith("100 of 200 samples (50.0%, with 75.0% of the weight)")


def test_a_larger_copy_ends_truncated_stacks():
    need("own_tasks")
    work = [workloads.build("stacks/chains.c", *chains.FLAGS), "deep"]

    def truncated(size):
        words = ["-o", "/dev/null", *SOME_SAMPLES, "--stack-size", size]
        found = finding(audited("record", *words, *work), "stacks_missing")
        return found if found and found["severity"] == "warning" else None

    assert not truncated(re.search(r"--stack-size (\w+)", truncated("1K")["advice"])[1])


def test_a_running_agent_names_files_and_no_flags(collector, start_agent, spawn, tmp_path):
    need("own_tasks")
    subprocess.run(["strip", "-o", tmp_path / "bare", workloads.build("split.c")], check=True)
    agent = start_agent(collector.url, "--default-capture=off")
    busy = spawn(tmp_path / "bare", 60)
    audit = agent.json("/v1/profile", pid=busy.pid, seconds=1)["audit"]
    assert "% in bare" in finding(audit, "symbols_missing")["message"]
    assert not flags(" ".join(found["advice"] for found in audit["findings"]))
