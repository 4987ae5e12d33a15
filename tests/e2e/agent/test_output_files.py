"""The files that commands write: what they held is kept, and nobody else writes them meanwhile."""

import json
import os
import stat
import subprocess
from pathlib import Path

import pytest
from harness import AGENT, wait_for
from harness.commands import tally
from harness.machine import need

RECORD = ["record", "-e", "page-faults:u", "-c", 10]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    need("own_tasks")
    monkeypatch.chdir(tmp_path)


def precious(name, mode=0o644):
    Path(name).write_text("precious")
    os.chmod(name, mode)
    return Path(name)


def mode_of(name):
    return stat.S_IMODE(os.stat(name).st_mode)


def test_a_mistyped_command_leaves_the_last_recording():
    with precious("run.tally").open() as reader:
        tally(*RECORD, "--", "ls", "--mistyped", status=2)
        assert reader.read() == Path("run.tally.old").read_text() == "precious"
    assert mode_of("run.tally") == 0o600
    tally("report", "run.tally")


def test_an_empty_file_becomes_private_and_spares_the_older_recording():
    precious("run.tally.old")
    Path("run.tally").touch(0o644)
    tally(*RECORD, "true")
    assert (mode_of("run.tally"), Path("run.tally.old").read_text()) == (0o600, "precious")


@pytest.mark.parametrize(
    "words",
    [
        ["stat", "--json", "out", "true"],
        ["report", "run.tally", "-o", "out"],
        ["report", "run.tally", "--json", "out"],
        ["list", "page-faults", "--json", "out"],
    ],
    ids=" ".join,
)
def test_any_other_output_keeps_what_it_held_and_its_mode(words):
    tally(*RECORD, "true")
    out = precious("out", 0o640)
    tally(*words)
    assert Path("out.old").read_text() == "precious" != out.read_text()
    assert mode_of(out) == 0o640


@pytest.mark.parametrize("flush", ["10m", "100ms"], ids=["before-it-writes", "after"])
def test_two_runs_cannot_write_one_file(spawn, flush):
    precious("run.tally")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    first = spawn(AGENT, *RECORD, "--flush", flush, "sh", "-c", "echo; cat", **pipes)
    first.stdout.readline()
    wait_for(lambda: flush == "10m" or os.path.exists("run.tally.old"), "the first write")
    for words in ([*RECORD, "touch", "ran"], ["stat", "--json", "run.tally", "touch", "ran"]):
        assert "another run is writing it" in tally(*words, status=1).stderr
    first.communicate()
    assert first.returncode == 0
    tally("report", "run.tally")
    assert sorted(os.listdir()) == ["run.tally", "run.tally.old"]
    assert Path("run.tally.old").read_text() == "precious"


def test_no_output_destroys_the_input_or_another_output():
    for _ in range(2):
        tally(*RECORD, "true")
    os.symlink("run.tally", "link")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for words in (
        ["report", "run.tally", "-o", "link"],
        ["report", "run.tally.old", "-o", "run.tally"],
        ["report", "-", "--json", "run.tally"],
        [*RECORD, "--json", "run.tally.old", "true"],
        [*RECORD, "-o", "new", "--json", "new", "true"],
        [*RECORD, "-o", "/dev/stdout", "--json", "-", "true"],
    ):
        with open("run.tally") as recording:
            assert "different files" in tally(*words, stdin=recording, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_symbolic_link_stays():
    os.mkdir("elsewhere")
    os.symlink("elsewhere/real", "run.tally")
    tally(*RECORD, "no-such-program", status=127)
    assert not os.listdir("elsewhere")
    for _ in range(2):
        tally(*RECORD, "true")
    assert os.path.islink("run.tally")
    assert sorted(os.listdir("elsewhere")) == ["real", "real.old"]


def test_descriptors_pipes_and_devices_are_written_as_they_are(spawn):
    with precious("log").open("a") as log:
        tally("stat", "--json", "/dev/stdout", "true", stdout=log, capture_output=False)
    assert json.loads(Path("log").read_text().split("precious")[1])["runs"]

    piped = tally(*RECORD, "-o", "/dev/stdout", "echo", "its own", text=False)
    tally("report", "-", input=piped.stdout, text=False)

    os.mkfifo("fifo")
    reader = spawn(AGENT, "report", "fifo", stdout=subprocess.DEVNULL)
    tally(*RECORD, "-o", "fifo", "true")
    assert reader.wait() == 0
    tally(*RECORD, "-o", "/dev/null", "--json", "/dev/null", "true")
    assert sorted(os.listdir()) == ["fifo", "log"]


def test_a_recording_that_cannot_be_kept_is_not_overwritten():
    precious("run.tally")
    os.mkdir("run.tally.old")
    assert "cannot be renamed" in tally(*RECORD, "touch", "ran", status=1).stderr
    assert Path("run.tally").read_text() == "precious" and not os.path.exists("ran")
