"""Runs for tests of pure code."""

from watcher.model import EvalOverrides, Run


def make_run(id="r1", overrides=None, **fields):
    """A Castform run. `fields` are any of what the source said and what polling remembers."""
    return Run(id, "castform/prod", judging=overrides or EvalOverrides(), **fields)
