"""What happens to an agent that is disturbed while it starts."""

import os
import signal
import subprocess

from harness import AGENT, wait_for


def test_a_hangup_during_the_start_reloads(tmp_path, spawn):
    """The agent is held in the read of its config, which is a FIFO, while the signal comes."""
    config, log = tmp_path / "agent.conf", tmp_path / "log"
    os.mkfifo(config)
    flags = ["--config", config, "--state", tmp_path / "state", "--listen", "127.0.0.1:0"]
    with log.open("w") as output:
        agent = spawn(AGENT, "run", *flags, stdout=subprocess.DEVNULL, stderr=output)
    with config.open("w") as first:
        config.unlink()
        config.write_text("frequency = 23\n")
        agent.send_signal(signal.SIGHUP)
        first.write("frequency = 17\n")
    wait_for(lambda: agent.poll() is not None or '"frequency":23' in log.read_text(), "a reload")
    assert agent.poll() is None, log.read_text()
