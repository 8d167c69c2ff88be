"""Comparing the DAGs of two files, folders or git revisions."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from turnout import dag_folder
from turnout.analysis.diff import everything
from turnout.analysis.diff.change import Change, Difference, Kind
from turnout.analysis.subject import Subject
from turnout.core.errors import UserError, listing
from turnout.core.graph import Location
from turnout.operations.dags import revisions
from turnout.operations.dags.checks import display_path
from turnout.operations.dags.revisions import Files, Revision
from turnout.operations.workspace import Workspace


class _Dag(NamedTuple):
    subject: Subject
    path: str
    has_siblings: bool


@dataclass
class _Side:
    files: Files
    dags: dict[str, _Dag] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    # Modules that a revision's files have imported from the working tree.
    strays: set[str] = field(default_factory=set)

    def lacks_file_of(self, dag: _Dag, other: "_Side") -> bool:
        """Whether this side's copy of the DAG's file does not load, and so may well define the DAG."""
        return os.path.normpath(self.files.path / os.path.relpath(dag.path, other.files.path)) in self.errors


class LoadError(NamedTuple):
    side: str
    file: str
    error: str


@dataclass(frozen=True)
class ComparedDag:
    dag_id: str
    path: str
    difference: Difference
    has_siblings: bool

    def place(self, change: Change) -> tuple[str, int]:
        return (change.where.file, change.where.line) if change.where else (self.path, 1)

    def command(self, change: Change) -> str | None:
        dag_id = self.dag_id if self.has_siblings else None
        return change.scenario.command(display_path(self.path), dag_id) if change.scenario else None

    def as_data(self) -> dict[str, object]:
        changes = [
            {"code": each.kind, "changes_outcome": each.is_outcome, "task_id": each.task_id, "message": each.message}
            | dict(zip(("file", "line"), self.place(each), strict=True))
            | {"takes_along": list(each.takes_along), "scenario": self.command(each)}
            for each in self.difference.changes
        ]
        limits = list(self.difference.not_analysed)
        return {"dag_id": self.dag_id, "file": self.path, "changes": changes, "not_analysed": limits}


class Comparison(NamedTuple):
    dags: list[ComparedDag]
    errors: list[LoadError]
    warnings: list[str]


def compare(old_text: str, new_text: str) -> Comparison:
    given = revisions.parse(old_text), revisions.parse(new_text)
    old, new = _read(revisions.completed(*given)), _read(revisions.completed(*given[::-1]))
    if not (old.dags or new.dags or old.errors or new.errors):
        raise UserError(f"There is no DAG in {old_text} or in {new_text}.")
    sides = {"old": old, "new": new}
    errors = [
        LoadError(name, *map(side.files.in_working_tree, each))
        for name, side in sides.items()
        for each in side.errors.items()
    ]
    warnings = [
        f"The {name} version has imported {listing(sorted(map(display_path, side.strays)))} from the working tree, so "
        "a change there is not seen. Put its folder on PYTHONPATH, which is led into the revision."
        for name, side in sides.items()
        if side.strays
    ]
    return Comparison(list(_compared(old, new)), errors, warnings)


def _read(given: Path | Revision) -> _Side:
    with revisions.opened(given) as files, Workspace(inspect=True) as workspace:
        side = _Side(files)
        # A file that one revision lacks has been added or removed.
        for each in workspace.read([files.path]) if dag_folder.exists(files.path) else ():
            if error := each.loaded.import_error:
                side.errors[each.file.path] = error
            for graph in each.loaded.graphs:
                dag = _Dag(Subject.among(each.loaded.facts, graph), each.file.path, len(each.loaded.graphs) > 1)
                if (first := side.dags.setdefault(graph.dag_id, dag)) is not dag:
                    side.errors[dag.path] = f"{dag.path} defines the DAG {graph.dag_id}, and so does {first.path}."
            read = (stamp.path for stamp in each.loaded.files_read if stamp.size > 0 and stamp.path.endswith(".py"))
            side.strays.update(
                path for path in read if files.repository and Path(path).is_relative_to(files.repository)
            )
        return side


def _compared(old: _Side, new: _Side) -> Iterator[ComparedDag]:
    if len(old.dags) == len(new.dags) == 1 and all(side.files.path.suffix == ".py" for side in (old, new)):
        # Two files with one DAG each are versions of the same, whatever their ids.
        old.dags = dict(zip(new.dags, old.dags.values(), strict=True))
    for dag_id in sorted(old.dags.keys() | new.dags.keys()):
        before, after = old.dags.get(dag_id), new.dags.get(dag_id)
        if before and after:
            yield _located(new, dag_id, after, everything.compare(before.subject, after.subject))
        elif after and not old.lacks_file_of(after, new):
            yield _alone(new, after, Kind.ADDED, f"The DAG {dag_id} is new.")
        elif before and not new.lacks_file_of(before, old):
            yield _alone(old, before, Kind.REMOVED, f"The DAG {dag_id} is gone.")


def _alone(side: _Side, dag: _Dag, kind: Kind, message: str) -> ComparedDag:
    graph = dag.subject.graph
    return _located(side, graph.dag_id, dag, Difference((Change(kind, None, message, graph.defined_at),)))


def _located(side: _Side, dag_id: str, dag: _Dag, difference: Difference) -> ComparedDag:
    moved = side.files.in_working_tree
    changes = tuple(
        replace(each, where=each.where and Location(moved(each.where.file), each.where.line))
        for each in difference.changes
    )
    return ComparedDag(dag_id, moved(dag.path), replace(difference, changes=changes), dag.has_siblings)
