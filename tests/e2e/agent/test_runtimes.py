"""What holds for Node, Ruby and PHP alike. Python and Java have these tests in their own files."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import AGENT, stacks, workloads
from harness.commands import audited
from harness.machine import need
from harness.marks import needs_root
from harness.stacks import assert_nearly_all, through

# Each has a script, and the end of the stack of its scene "split".
RUNTIMES = {
    "node": ("node/scenes.js", "scenes.both;scenes.heavy;scenes.spin"),
    "ruby": ("ruby/scenes.rb", "Scenes#split;Scenes.heavy;Work#spin"),
    "php": ("php/scenes.php", r"Shop\split;Shop\heavy;Shop\spin"),
}


@needs_root
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_an_older_process_in_a_container(spawn, tmp_path, runtime):
    need("bpf")
    script, expected = RUNTIMES[runtime]
    private = tmp_path / "private"
    private.mkdir()
    files = f"{shutil.which(runtime)} {workloads.SOURCES / script}"
    enter = f'mount -t tmpfs none {private} && cp {files} {private} && exec "$@"'
    prefix = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", enter, "sh"]
    command = [private / runtime, private / Path(script).name, 0.3, "wait", "split"]
    process = stacks.start_waiting(spawn, [*prefix, *command])
    inner = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()

    report = subprocess.run([AGENT, "doctor", "--json", "-"], capture_output=True).stdout
    checks = [check for check in json.loads(report)["checks"] if check["name"].startswith(runtime)]
    assert checks and {check["status"] for check in checks} == {"ok"}

    found = stacks.record_running(spawn, tmp_path / "running.tally", process, inner)
    heavy, spin = expected.split(";")[1:]
    assert_nearly_all(
        [stack for stack in through(found, heavy) if stack.language.endswith(spin)],
        lambda s: s.language.endswith(expected) and s.ending == "root",
    )


def test_an_unknown_version_keeps_its_native_stacks_and_is_named(tmp_path):
    banner, future = b"X-Powered-By: PHP/", tmp_path / "future"
    future.write_bytes(Path(shutil.which("php")).read_bytes().replace(banner + b"8", banner + b"9"))
    future.chmod(0o755)
    recording, script = tmp_path / "future.tally", workloads.SOURCES / RUNTIMES["php"][0]
    result = audited("record", "-c", 500000, "-o", recording, "--", future, script, 0.2, "split")
    (finding,) = [f for f in result["runs"][0]["findings"] if f["code"] == "runtime_unsupported"]
    assert "in future (php9." in finding["message"]
    found = stacks.read(recording.read_bytes())
    assert through(found, "execute_ex") and not any(stack.language for stack in found)
