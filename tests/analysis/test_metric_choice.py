import pytest
from curve_kit import series

from watcher.analysis.metrics import choose_metric, components, train_series
from watcher.model import Direction, EvalOverrides


def logged(**modes):
    return {
        mode: {name: series([i]) for i, name in enumerate(names)} for mode, names in modes.items()
    }


@pytest.mark.parametrize(
    ("eval_names", "train_names", "name", "direction"),
    [
        (["reward_std", "reward_stats/f1/reward/mean", "reward"], [], "reward", "higher"),
        (["eval/reward/std", "eval/reward/mean"], [], "eval/reward/mean", "higher"),
        (["max_reward", "meanReward"], [], "meanReward", "higher"),
        (["total_reward", "eval/reward"], [], "eval/reward", "higher"),
        (["loss", "reward"], ["loss", "reward"], "reward", "higher"),
        (["accuracy", "eval/loss"], ["train/loss"], "eval/loss", "lower"),
        (["eval_loss"], [], "eval_loss", "lower"),
        (["loss", "accuracy"], ["reward"], "accuracy", "higher"),
        (["response_length", "pass@1"], [], "pass@1", "higher"),
        (["ppl"], [], "ppl", "lower"),
    ],
)
def test_the_metric_needs_no_configuration(eval_names, train_names, name, direction):
    metric = choose_metric(logged(eval=eval_names, train=train_names), EvalOverrides())
    assert (metric.mode, metric.name, metric.direction) == ("eval", name, direction)


@pytest.mark.parametrize(
    "history",
    [
        logged(eval=["reward_std", "reward/max", "reward_stats/format/reward/mean", "kl_loss"]),
        logged(eval=["loss"], train=["reward"]),  # the policy loss
        logged(train=["reward", "loss"]),
        logged(**{"external-eval": ["reward"]}),
        {},
    ],
)
def test_nothing_else_is_judged_by_mistake(history):
    assert choose_metric(history, EvalOverrides()) is None


@pytest.mark.parametrize(
    ("judging", "name", "direction"),
    [
        (EvalOverrides("bleu"), "eval/bleu", "higher"),
        (EvalOverrides("eval/WER"), "wer", "lower"),
        (EvalOverrides("eval/bleu", Direction.LOWER), "eval/bleu", "lower"),
        (EvalOverrides(direction=Direction.LOWER), "reward", "lower"),
    ],
)
def test_the_user_has_the_last_word(judging, name, direction):
    metric = choose_metric(logged(eval=["reward", "eval/bleu", "wer"]), judging)
    assert (metric.name, metric.direction) == (name, direction)


def test_a_named_metric_that_is_missing_is_not_replaced_by_a_guess():
    assert choose_metric(logged(eval=["reward"]), EvalOverrides("bleu")) is None


def test_an_eval_scalar_in_the_train_mode_is_told_from_its_train_counterpart():
    history = logged(train=["eval/loss", "train/loss"])
    metric = choose_metric(history, EvalOverrides())
    assert (metric.name, metric.label) == ("eval/loss", "eval loss")
    assert train_series(history, metric) is history["train"]["train/loss"]


def test_components_go_by_their_short_names():
    names = ["reward", "reward_stats/f1/reward/mean", "reward_stats/f1/reward/std"]
    history = logged(eval=[*names, "eval/rewards/format/mean"])
    assert list(components(history, "eval")) == ["f1", "format"]
    assert components(history, "train") == {}
