"""Holds Tally's answers against workloads that measure their own CPU time. See docs/audit.md."""

import argparse
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from calibration import questions, scores
from calibration.recording import Recording, record
from harness import BUILD, machine, processes

LIMITS = scores.Limits(
    least_answers=1000,
    least_held=0.93,
    most_gross=1 / 200,
    most_warned=0,
    most_total_error=0.05,
    most_widening=1.2,
)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="draws workloads, faults and questions")
    parser.add_argument("--seconds", type=int, default=260, help="how long the workloads run")
    parser.add_argument("--folder", type=Path, default=BUILD / "calibration", help="for the data")
    parser.add_argument("--again", action="store_true", help="query the data of the last run")
    parser.add_argument("--misses", action="store_true", help="list the answers that went wrong")
    return parser.parse_args()


def record_afresh(options):
    if not machine.has("whole_host"):
        sys.exit("calibration needs the right to measure whole CPUs: run it as root")
    if (options.folder / "collector").exists():
        shutil.rmtree(options.folder)
    print(f"Recording for {options.seconds} s into {options.folder}", file=sys.stderr)
    return record(options.folder, options.seed, options.seconds)


def main():
    options = parse_options()
    processes.reset_signals()
    recording = Recording.load(options.folder) if options.again else record_afresh(options)
    answers = questions.ask_all(recording, options.seed)
    for answer in answers if options.misses else []:
        false_alarm = scores.is_healthy(answer) and not answer.sound
        if false_alarm or any(share.is_gross_miss for share in answer.shares):
            print(answer)
    print(scores.report(answers))
    failures = list(scores.failures(answers, LIMITS))
    for failure in failures:
        print(f"FAILED {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
