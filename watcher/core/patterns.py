"""From patterns and the names of groups to runs."""

from collections.abc import Sequence

from watcher.config.values import matches, nearest
from watcher.core import references
from watcher.core.workspace import Workspace
from watcher.errors import WatcherError
from watcher.model import Run
from watcher.sources.errors import SourceError
from watcher.text import one_line


def is_pattern(reference: str) -> bool:
    return any(sign in reference for sign in "*?[") and "://" not in reference


def fitting(runs: Sequence[Run], pattern: str) -> list[Run]:
    """Those in the group of this name, and those whose own names fit it, shell-style."""
    return [run for run in runs if pattern == run.group or matches(run.name or run.id, (pattern,))]


def expand(workspace: Workspace, wanted: Sequence[str], unwatched: bool = False) -> list[str]:
    """The references, with each pattern, group and parent folder replaced by the ids of its runs.

    A run's own name wins over a pattern or a group that is spelled the same. The sources' lists
    are searched if no watched run fits, and with `unwatched` in any case.
    """
    found: list[str] = []
    for reference in wanted:
        if names_several(workspace, reference):
            found += [run.id for run in select(workspace, reference, unwatched)]
        else:
            found += in_folder(workspace, reference)
    return list(dict.fromkeys(found))


def in_folder(workspace: Workspace, reference: str) -> list[str]:
    """The runs in a folder that holds several; any other reference stands for itself."""
    inside = workspace.files.runs_in(reference) if references.is_path(reference) else []
    return inside if len(inside) > 1 and not references.find(workspace, reference) else [reference]


def registered(workspace: Workspace, wanted: Sequence[str]) -> list[Run]:
    """The stored runs that the references, patterns and groups name. No source is asked."""
    found: list[Run] = []
    for reference in wanted:
        if not names_several(workspace, reference):
            found.append(references.registered(workspace, reference))
        elif watched := _watched(workspace, reference):
            found += watched
        else:
            raise no_run_fits(workspace, reference)
    return list({run.key: run for run in found}.values())


def names_several(workspace: Workspace, reference: str) -> bool:
    """Whether the reference is a pattern or a group, and not one run."""
    is_group = reference in workspace.settings.groups
    if not is_group and (not is_pattern(reference) or references.is_path(reference)):
        return False
    with workspace.store.reading() as db:
        return not db.runs.is_called(reference)


def select(workspace: Workspace, pattern: str, unwatched: bool = False) -> list[Run]:
    """The runs of a pattern or a group. Raises WatcherError if there are none."""
    found = {run.id: run for run in _watched(workspace, pattern)}
    if unwatched or not found:
        for run in fitting(_listed(workspace), pattern):
            found[run.id] = found.get(run.id, run).with_info(run.info)
    if not found:
        raise no_run_fits(workspace, pattern)
    return list(found.values())


def no_run_fits(workspace: Workspace, pattern: str) -> WatcherError:
    guess = nearest(pattern, workspace.settings.groups - {pattern})
    advice = f'Did you mean the group "{guess}"?' if guess else "See `watcher list`."
    return WatcherError(f'No run fits "{one_line(pattern, 80)}". {advice}')


def _watched(workspace: Workspace, pattern: str) -> list[Run]:
    with workspace.store.reading() as db:
        return fitting(db.runs.watched(), pattern)


def _listed(workspace: Workspace) -> list[Run]:
    found = []
    for source in workspace.sources():
        try:
            found += [workspace.unstored(source, info) for info in source.list_runs()]
        except SourceError as error:
            workspace.warn(f"Could not search {source.info.title}: {str(error).rstrip('.')}.")
    return found
