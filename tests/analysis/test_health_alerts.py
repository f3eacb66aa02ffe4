import random
from math import inf, nan

import pytest
from curve_kit import OVERFIT, evals, kinds, line, noisy, poll, replayed, run_of, series, train

from watcher.analysis.detectors import detect, reason_to_stop
from watcher.analysis.detectors.decline import eval_decline
from watcher.config import Rules, Threshold
from watcher.model import Cleared

LEARNING = noisy(line(0.3, 0.7, points=30), 0.05)


@pytest.mark.parametrize(
    ("history", "alerts"),
    [
        (train([1, 0.9, nan, nan, nan], "train/loss"), [("non_finite", 20)]),
        (train([nan], "loss"), [("non_finite", 0)]),
        (evals([0.1, -inf]), [("non_finite", 10)]),
        (train([1, nan, 1, 1, 1]), [("non_finite", 10), ("recovered", 40)]),
        (train([1, inf, 1], "grad_norm"), []),
        (train([1, nan, 1], "reward_stats/format/reward/mean"), []),
    ],
)
def test_non_finite(history, alerts):
    assert replayed(history) == alerts


def test_a_nan_that_keeps_coming_back_is_no_stream_of_alerts():
    assert kinds(train([1, 1, 1, 1, nan] * 40, "loss")).count("non_finite") == 2


def test_only_a_lasting_nan_is_a_reason_to_stop():
    blip, lasting = train([1, nan, nan], "loss"), train([1, nan, nan, nan], "loss")
    assert reason_to_stop(run_of(blip), blip, Rules()) is None
    reason = reason_to_stop(run_of(lasting), lasting, Rules())
    assert reason == "The train loss has been NaN since step 10 (3 points)."


@pytest.mark.parametrize(
    "values",
    [
        [*LEARNING, *[0] * 12],
        [*LEARNING, *[0.1] * 12],  # only the format reward is left
        [*LEARNING, *[-1] * 12],
        [0] * 30 + [*LEARNING, *[0] * 12],
        [-2, *LEARNING, *[0] * 12],  # penalties go lower than a failing judge
        [100 * value - 100 for value in [*LEARNING, *[0] * 12]],
    ],
)
def test_a_collapse_is_announced_at_its_fifth_point(values):
    assert replayed(train(values))[-1] == ("reward_collapse", 10 * (len(values) - 8))


@pytest.mark.parametrize(
    "values",
    [
        [0] * 50,
        [0] * 20 + [0.5] + [0] * 20,
        [*LEARNING, 0, 0, 0, *LEARNING],
        [0.7] * 30 + [0.6] * 30,
        line(-100, 20, -30, 100, points=100),  # it only passes through zero
    ],
)
def test_these_are_no_collapse(values):
    assert "reward_collapse" not in kinds(train(values))


def test_a_sparse_reward_is_no_collapse():
    rng = random.Random(0)
    for share in (0.2, 0.5, 0.7):
        assert "reward_collapse" not in kinds(train([rng.random() < share for _ in range(300)]))


def test_a_collapse_recovers():
    assert kinds(train([*LEARNING, *[0] * 8, *[0.6] * 8])) == ["reward_collapse", "recovered"]


@pytest.mark.parametrize(
    ("marks", "blames_judge"),
    [
        (((250, 2), (290, 2), (350, 90)), True),
        (((100, 2), (290, 90), (350, 90)), False),
        ((), False),
    ],
)
def test_a_failing_judge_is_mentioned_when_errors_rose_with_the_collapse(marks, blames_judge):
    notice = poll(train([*LEARNING, *[0] * 6]), error_marks=marks)["reward_collapse"]
    assert ("failing judge" in " ".join(notice.lines)) == blames_judge
    assert (notice.next_step == "watcher logs {run}") == blames_judge


@pytest.mark.parametrize(
    ("rule", "values", "alerts"),
    [
        ({"above": 1}, [0, 1, 2, 3], [("threshold", 20)]),
        ({"above": 1, "points": 3}, [2, 2, 0, 2, 2, 2], [("threshold", 50)]),
        ({"below": 0}, [1, -1, 1, -1, 1, 1, 1], [("threshold", 10), ("recovered", 60)]),
        ({"above": 1}, [2, nan, nan, nan, nan], [("threshold", 0)]),
        ({"above": 1, "mode": "eval"}, [2, 2], []),
    ],
)
def test_thresholds(rule, values, alerts):
    rules = Rules(thresholds=[Threshold(scalar="kl", **rule)])
    assert replayed(train(values, "train/kl"), rules) == alerts


def test_thresholds_are_independent_and_a_removed_one_closes_quietly():
    mild, severe = Threshold(scalar="kl", above=1), Threshold(scalar="kl", above=5)
    held, history = {}, {"train": {"kl": series([9])}}
    poll(history, held, Rules(thresholds=[mild, severe]))
    assert len(held) == 2
    assert poll(history, held, Rules(thresholds=[severe])) == {}
    assert list(held) == ["threshold:train kl above 5 for 1"]


def test_a_detector_that_fails_changes_nothing_and_spares_the_others(caplog):
    def broken(scene):
        yield Cleared("eval_flat")
        raise ZeroDivisionError

    history = evals(OVERFIT)
    [finding] = detect(run_of(history), history, {}, Rules(), [broken, eval_decline])
    assert finding.notice.kind == "eval_decline"
    assert "The broken detector failed on lr1e-4" in caplog.text
