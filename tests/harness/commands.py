"""Runs tally-agent's foreground commands, and reads their audits."""

import json
import subprocess

from harness import AGENT


def tally(*words, status=0, prefix=(), program=AGENT, **options):
    """The finished process, with text output unless `text=False`. It must exit with `status`."""
    options = {"text": True, "capture_output": True, "timeout": 300, **options}
    done = subprocess.run([*prefix, program, *map(str, words)], **options)
    assert done.returncode == status, f"exit {done.returncode}:\n{done.stderr}"
    return done


def audited(command, *words, **options):
    """What `command` writes for --json."""
    return json.loads(tally(command, "--json", "-", *words, **options).stdout)


def codes(audit, severity="warning"):
    return {f["code"] for f in audit["findings"] if severity in (None, f["severity"])}


def events(result, position=0):
    """That event in each run."""
    return [run["events"][position] for run in result["runs"]]
