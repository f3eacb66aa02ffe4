"""Runs for tests of pure code."""

from dataclasses import fields

from watcher.model import Ability, Choices, EvalOverrides, PollState, Run, RunInfo, SourceInfo
from watcher.sources.folder import FolderSource

CASTFORM = SourceInfo("castform/prod", "castform/prod", "Castform", frozenset(Ability), True)


def make_run(id="r1", overrides=None, source=CASTFORM, **given):
    """`given` are any of what the source said and what polling remembers."""
    info = {f.name: given.pop(f.name) for f in fields(RunInfo) if f.name in given}
    choices = Choices(overrides=overrides or EvalOverrides())
    return Run(source, RunInfo(id, **{"status": "active"} | info), choices, PollState(**given))


def read_run(path):
    """A recorded run, as if it were on Castform, and its history."""
    files = FolderSource(None)
    reading = files.read_whole(files.describe(files.run_id_in(str(path))))
    return Run(CASTFORM, reading.info), reading.replaced


def stored_run(db, id="a"):
    """The run of this id, which is added if need be."""
    db.sources.save(CASTFORM)
    return db.runs.find(id) or db.runs.add(make_run(id))
