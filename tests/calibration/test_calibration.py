"""The short form of the calibration. `make calibrate` runs the whole one."""

import pytest
from calibration import questions, scores
from calibration.recording import record
from harness.machine import need

# The sampler draws its own random numbers, and other tests load the machine. So these limits are
# far from what so few answers give by chance, and catch only a fault that biases many of them. On a
# loaded machine any agent may really lose samples, so its warnings are not counted against it.
LIMITS = scores.Limits(
    least_answers=60,
    least_held=0.80,
    most_gross=0.08,
    most_warned=1,
    most_total_error=0.35,
    most_widening=1.6,
)


@pytest.mark.slow
@pytest.mark.alone
def test_answers_hold_what_the_workloads_measured(tmp_path):
    need("whole_host")
    answers = questions.ask_all(record(tmp_path, seed=1, seconds=14), seed=1)
    print(scores.report(answers))
    assert list(scores.failures(answers, LIMITS)) == []
    assert any(answer.sound and answer.shares for answer in answers)
    assert any("samples_lost" in answer.warnings for answer in answers)
