"""What a database shows to a user who may see only some DAGs."""

from sqlalchemy import select

from turnout.core import reasons
from turnout.core.graph import Graph
from turnout.core.records import DagFile
from turnout.core.states import TaskKey
from turnout.core.task_links import TaskOfRun
from turnout.store import tables, versions
from turnout.store.db import visibility
from turnout.store.db.visibility import Visible


def test_every_table_is_filtered_or_known_to_need_no_filter():
    unfiltered = {table for table in tables.metadata.tables.values() if not visibility.filter_of(table)}
    assert unfiltered == visibility.SHARED | visibility.EMPTY, "Put a new table in one of these, or give it a filter."


def add_run(db, dag_id, reason):
    version = versions.save(db, Graph(dag_id=dag_id), DagFile(f"/{dag_id}.py", "", "/"))
    times = dict.fromkeys(["logical_date", "interval_start", "interval_end", "run_after", "queued_at"], 0)
    texts = dict.fromkeys(["run_id", "run_type", "conf", "triggered_by"], "") | {"state": "queued"}
    row = times | texts | {"dag_id": dag_id, "version_id": version.id, "reason": reason}
    run = db.execute(tables.runs.insert().returning(tables.runs.c.id), row).scalar_one()
    db.execute(tables.task_notes.insert(), {"run": run, "task_id": "t", "map_index": -1, "note": dag_id})


def test_queries_find_only_what_is_visible_and_a_transaction_finds_all(db):
    def started_by(dag_id):
        return reasons.Triggered("operator", TaskOfRun(dag_id, "r", TaskKey("t")))

    def notes():
        return sorted(db.execute(select(tables.task_notes.c.note)).scalars())

    with db.transaction():
        for dag_id, source in {"a": "hidden", "b": "a", "hidden": "a"}.items():
            add_run(db, dag_id, started_by(source))

    with db.showing(Visible(frozenset("ab"))):
        assert notes() == ["a", "b"]
        found = db.execute(select(tables.runs.c.reason).order_by(tables.runs.c.dag_id)).scalars().all()
        assert found == [reasons.Triggered("operator"), started_by("a")]
        assert sorted(db.fetch(select(tables.versions.c.dag_id), {})) == [["a"], ["b"]]
        with db.transaction():
            assert notes() == ["a", "b", "hidden"]
        assert notes() == ["a", "b"]
    with db.showing(Visible(frozenset())):
        assert [table.name for table in tables.metadata.sorted_tables if db.execute(select(table)).all()] == [
            "turnout_sources"
        ]
    assert notes() == ["a", "b", "hidden"]
