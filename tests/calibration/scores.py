"""Adds answers up into the figures of docs/audit.md, and holds those against limits."""

import statistics
from collections import Counter
from dataclasses import dataclass

from calibration.recording import KINDS

HEALTHY = ["default capture", "whole CPUs", "a cgroup", "a process"]
# At first all the agents read symbols at once, and on a busy machine they really lose samples. Nor
# has each of the many threads yet run for a period on each of two CPUs.
SETTLING_SECONDS = 10
Z_95 = 1.96


@dataclass
class Limits:
    least_answers: int
    least_held: float  # of the intervals, in each kind of workload
    most_gross: float  # of the sound answers
    most_warned: float  # of the healthy answers
    most_total_error: float  # of the sound answers' sum under each condition, beyond chance
    most_widening: float  # of the healthy, sound intervals over those of independent samples


class Score:
    def __init__(self, answers):
        shares = [share for answer in answers for share in answer.shares]
        sound = [answer for answer in answers if answer.sound]
        self.answers, self.intervals, self.sound = len(answers), len(shares), len(sound)
        self.held = sum(share.held for share in shares) / max(len(shares), 1)
        self.gross = sum(any(share.is_gross_miss for share in a.shares) for a in sound)
        self.samples = median(answer.samples for answer in answers)
        self.half_width = median(share.half_width for share in shares)
        self.error = median(abs(share.shown - share.truth) for share in shares)
        self.widening = median(widening(a, share) for a in sound for share in a.shares)
        # A total leaves out the time after a clean stop, and a note says so.
        unbroken = [answer for answer in sound if "capture_stopped" not in answer.notes]
        self.sound_samples = sum(answer.samples for answer in unbroken)
        true_total = sum(answer.true_total for answer in unbroken)
        self.total_ratio = sum(answer.total for answer in unbroken) / max(true_total, 1)

    def row(self, name):
        figures = [f"{self.answers:,}", f"{self.samples:.0f}", f"{self.held:.1%}"]
        figures += [f"{100 * self.half_width:.1f}", f"{100 * self.error:.1f}", f"{self.sound:,}"]
        of_sound = [self.gross, f"{self.widening:.2f}", f"{self.total_ratio:.1%}"]
        return table_row(name, *figures, *(of_sound if self.sound else [""] * len(of_sound)))


def median(values):
    return statistics.median(list(values) or [0])


def widening(answer, share):
    """Its half-width, over Wilson's uncorrected one for as many independent samples."""
    pull = Z_95**2 / answer.samples
    plain = (pull * share.shown * (1 - share.shown) + pull**2 / 4) ** 0.5 / (1 + pull)
    return share.half_width / plain


def is_healthy(answer):
    """A capture of one process misses much of its brief children, and is right to warn."""
    brief_tasks = answer.condition == "a process" and answer.kind == "short-lived"
    return answer.condition in HEALTHY and answer.seconds_in >= SETTLING_SECONDS and not brief_tasks


def scores_by(answers, field, values=None):
    values = values or dict.fromkeys(getattr(answer, field) for answer in answers)
    return {value: Score([a for a in answers if getattr(a, field) == value]) for value in values}


def table_row(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def report(answers):
    columns = ["answers", "samples", "held", "half-width", "error", "`sound`", "gross misses"]
    columns += ["widening", "total"]
    lines = []
    for title, scores in [
        ("workload", scores_by(answers, "kind", KINDS) | {"all": Score(answers)}),
        ("capture", scores_by(answers, "condition")),
    ]:
        lines += [table_row(title, *columns), "|---" * (len(columns) + 1) + "|"]
        lines += [*(score.row(name) for name, score in scores.items()), ""]
    healthy = [answer for answer in answers if is_healthy(answer)]
    warnings = Counter(code for answer in healthy for code in set(answer.warnings))
    lines.append(
        f"Of {len(healthy):,} answers about healthy captures, "
        f"{sum(not answer.sound for answer in healthy)} had a warning"
        + "".join(f"; {code} in {count}" for code, count in warnings.most_common())
        + "."
    )
    return "\n".join(lines)


def failures(answers, limits):
    """Yields a sentence for each limit that the answers pass."""
    whole, healthy = Score(answers), Score([answer for answer in answers if is_healthy(answer)])
    if whole.answers < limits.least_answers:
        yield f"there are only {whole.answers} answers"
    for kind, score in scores_by(answers, "kind", KINDS).items():
        if score.held < limits.least_held:
            yield f"{kind}: only {score.held:.1%} of {score.intervals} intervals hold the truth"
    if whole.gross > limits.most_gross * whole.sound:
        yield f"{whole.gross} of {whole.sound} sound answers have a gross miss"
    if healthy.answers - healthy.sound > limits.most_warned * healthy.answers:
        yield f"{healthy.answers - healthy.sound} of {healthy.answers} healthy answers warn"
    if healthy.widening > limits.most_widening:
        yield f"healthy intervals are {healthy.widening:.2f} times as wide as they need be"
    for condition, score in scores_by(answers, "condition").items():
        by_chance = 3 / max(score.sound_samples, 1) ** 0.5
        if score.sound and abs(score.total_ratio - 1) > limits.most_total_error + by_chance:
            yield f"{condition}: sound answers add up to {score.total_ratio:.1%} of the truth"
