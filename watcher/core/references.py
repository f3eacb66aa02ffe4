"""From what a user typed to the run that it names: an id, a name, a URL or a path."""

import os
import shlex
from contextlib import suppress

from watcher.config import SourceKind
from watcher.core.workspace import Workspace
from watcher.errors import StorageError, UsageError, WatcherError
from watcher.model import Run
from watcher.sources.errors import AuthFailed, Forbidden, NotFound, SourceError
from watcher.sources.protocol import Source
from watcher.text import one_line, spellings

_REMOTE = (SourceKind.CASTFORM, SourceKind.MLFLOW)
_LOG_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")


def find(workspace: Workspace, reference: str) -> Run | None:
    """The stored run. A stored name wins over a file of that name."""
    if not is_path(reference):
        return _stored(workspace, reference, *_ids(workspace, reference))
    # A path can be read without a database, so none is made for it, and a broken one is no bar.
    with suppress(StorageError):
        if workspace.settings.database.exists():
            return _stored(workspace, reference, _on_disk(workspace, reference)[1])
    return None


def registered(workspace: Workspace, reference: str) -> Run:
    if run := find(workspace, reference):
        return run
    raise WatcherError(
        f'No watched run is called "{one_line(reference, 80)}". '
        "See `watcher list`, or `watcher add` it."
    )


def resolve(workspace: Workspace, reference: str) -> Run:
    """The stored run, or else the one that a source knows (whose `key` is 0)."""
    return find(workspace, reference) or ask_sources(workspace, reference)


def ask_sources(workspace: Workspace, reference: str) -> Run:
    if is_path(reference):
        return describe_path(*_on_disk(workspace, reference))
    failure: SourceError | None = None
    for source, run_id in candidates(workspace, reference):
        try:
            return Run(source.info, source.describe(run_id))
        except (NotFound, Forbidden):
            continue
        except SourceError as error:
            failure = failure or _explained(error, source)
    if named := [] if failure else listed_as(workspace, reference):
        from watcher.store.runs import only_one

        return only_one(named, reference)
    raise failure or no_such_run(workspace, reference)


def describe_path(source: Source, path: str) -> Run:
    try:
        return Run(source.info, source.describe(path))
    except SourceError as error:
        raise UsageError(str(error)) from None


def candidates(workspace: Workspace, reference: str) -> list[tuple[Source, str]]:
    """Each remote source whose run the reference could name, with that run's id."""
    found = ((source, source.run_id_in(reference)) for source in workspace.sources(*_REMOTE))
    return [(source, run_id) for source, run_id in found if run_id]


def listed_as(workspace: Workspace, name: str) -> list[Run]:
    """The runs of this name in the sources' lists, watched or not."""
    found, wanted = [], spellings(name)
    for source in workspace.sources():
        with suppress(SourceError):
            found += [Run(source.info, info) for info in source.list_runs() if info.name in wanted]
    return found


def no_such_run(workspace: Workspace, reference: str) -> WatcherError:
    if reference in workspace.settings.groups:
        return UsageError(
            f'"{reference}" is a group, and this takes one run. '
            f"See `watcher compare {shlex.quote(reference)}`."
        )
    titles = " or ".join(dict.fromkeys(source.info.title for source in workspace.sources()))
    return WatcherError(
        f'There is no run "{one_line(reference, 80)}" that you can see in {titles}. '
        "Give its name, its id, its URL or its path."
    )


def handle(workspace: Workspace, run: Run) -> str:
    """What to call the run in a command that we suggest."""
    if not run.key:
        return shlex.quote(run.id)
    with workspace.store.reading() as db:
        return db.runs.handle(run)


def is_path(reference: str) -> bool:
    if os.path.exists(os.path.expanduser(reference)):  # noqa: PTH110, PTH111 (these never raise)
        return True
    return reference.startswith(("/", "./", "../", "~/")) or (
        "://" not in reference and reference.lower().endswith(_LOG_SUFFIXES)
    )


def _on_disk(workspace: Workspace, path: str) -> tuple[Source, str]:
    """The watched folder that holds the path, or else the source of loose files."""
    for source in workspace.sources(SourceKind.FOLDER):
        if run_id := source.run_id_in(path):
            return source, run_id
    return workspace.files, workspace.files.run_id_in(path) or path


def _ids(workspace: Workspace, reference: str) -> list[str]:
    is_plain = "/" not in reference and reference == reference.strip(" <>\t\n")
    return [] if is_plain else [run_id for _, run_id in candidates(workspace, reference)]


def _stored(workspace: Workspace, *references: str) -> Run | None:
    with workspace.store.reading() as db:
        return next(filter(None, map(db.runs.find, references)), None)


def _explained(error: SourceError, source: Source) -> SourceError:
    if isinstance(error, AuthFailed) and source.info.login_command:
        return AuthFailed(f"{error} (see `{source.info.login_command}`, or CASTFORM_API_KEY)")
    return error
