"""
Runs the commands of the README and of docs/tutorial.md, and checks what each prints.

test_spine.py runs `make run` itself. Here a collector and an agent with short windows stand in for
it, so that polling for a few seconds can take the place of the tutorial's pauses.
"""

import os
import re
import subprocess

import pytest
from harness import AGENT, COLLECTOR, ROOT, wait_for, workloads
from harness.marks import needs_command, needs_root

pytestmark = [needs_root, needs_command("curl")]

SOURCE = (workloads.SOURCES / "shop.c").read_text().splitlines()
SLOW_LINE = SOURCE.index("\twhile (catalog[low] < id)") + 1

# What each block of the tutorial prints, after `make run` and the block that sets variables.
TUTORIAL = [
    None,  # starts version 1
    r"# verdict(?s:.*) sign_page\n",
    None,  # starts version 2
    r"worse +self .*\*  find_product\n(?s:.*)inherited .* price_order\n",
    rf"find_product \S*shop.c:({SLOW_LINE}|{SLOW_LINE + 1})\n",
    r"worse +self .*\*  find_product\n(?s:.*)status 4\n",
]

README = {
    "/v1/profile": r"# verdict",
    "/v1/audit": r'"ledger":',
    " doctor": r"known answers",
    " stat ": r"task-clock",
    " record ": r"ledger .* sampled",
    " report ": r"gzip",
    " --open ": r"listening on",
}


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S)


@pytest.fixture
def shell(collector, start_agent, spawn, tmp_path):
    """Starts a script at the top of a built checkout. Returns its process and its output's path."""
    checkout = tmp_path / "checkout"
    (checkout / "build/demo/collector").mkdir(parents=True)
    (checkout / "build/demo/collector/admin-token").write_text(collector.token)
    (checkout / "tests").symlink_to(ROOT / "tests")
    for program in (AGENT, COLLECTOR):
        (checkout / "build" / program.name).symlink_to(program)
    # The agent follows this process's children, and so is spared the other tests' work.
    flags = ["-F", "499", "--flush", "200ms", "--cpu-budget", "100"]
    start_agent(collector.url, "-p", os.getpid(), *flags)
    wait_for(lambda: collector.json("/v1/hosts")["hosts"], "the first batch")
    env = os.environ | {"HOME": str(tmp_path), "no_proxy": "*"}

    def start(script):
        script = script.replace("http://127.0.0.1:7470", collector.url).replace(":7480", ":0")
        script = re.sub(r"^sleep \d+$", "", script, flags=re.M)
        output = tmp_path / "output"
        output.unlink(missing_ok=True)
        with output.open("w") as log:
            command = ["bash", "-euo", "pipefail", "-c", script]
            process = spawn(*command, cwd=checkout, env=env, stdout=log, stderr=subprocess.STDOUT)
        return process, output

    return start


def test_the_tutorial_finds_the_regression(shell):
    start, variables, *steps = blocks("docs/tutorial.md")
    assert start == "make run\n"
    assert f"Line {SLOW_LINE} of" in (ROOT / "docs/tutorial.md").read_text()

    for step, expected in zip(steps, TUTORIAL, strict=True):

        def prints_it(step=step, expected=expected):
            process, output = shell(variables + step)
            assert process.wait(120) == 0, f"{step}\n{output.read_text()}"
            print(output.read_text())
            return not expected or re.search(expected, output.read_text())

        wait_for(prints_it, step, seconds=180, every=1)


def test_every_command_of_the_readme(shell):
    lines = [line for block in blocks("README.md") for line in block.splitlines()]
    goals = re.findall(r"^make (\S+)", "\n".join(lines), re.M)
    helped = subprocess.check_output(["make", "help"], cwd=ROOT, text=True)
    assert "run" in goals and set(goals) <= set(re.findall(r"^\S+", helped, re.M))

    commands = [line for line in lines if not line.startswith("make ")]
    for command, (word, expected) in zip(commands, README.items(), strict=True):
        assert word in command
        process, output = shell(f"exec {command}")
        if word == " --open ":
            wait_for(lambda p=process, o=output: p.poll() or "listening" in o.read_text(), command)
            process.terminate()
        # On a loaded machine, doctor may rightly find that a timer is inexact.
        assert process.wait(120) in ((0, 1) if word == " doctor" else (0,)), output.read_text()
        assert re.search(expected, output.read_text()), f"{command}\n{output.read_text()}"
