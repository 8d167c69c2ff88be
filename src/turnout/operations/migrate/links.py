"""The DAGs that must move together, since one waits for, starts or feeds another."""

from collections import defaultdict
from collections.abc import Iterator

from turnout.operations.migrate import serialized_dags
from turnout.operations.migrate.installation import Installation
from turnout.store import asset_searches, dags, imports
from turnout.store.db.database import Database

# Two DAGs, and a sentence about them.
Link = tuple[str, str, str]


def left_behind(db: Database, airflow: Installation) -> dict[str, str]:
    """Each DAG that has not been imported and is linked, directly or not, to one that has. With it, the link."""
    known = {dag.dag_id for dag in dags.active(db)}
    neighbours: dict[str, dict[str, str]] = defaultdict(dict)
    for one, other, sentence in (*_by_tasks(airflow), *_by_assets(db)):
        if {one, other} <= known:
            neighbours[one][other] = neighbours[other][one] = sentence
    imported = imports.entries(db, imports.DAG).keys()
    found, reached = dict[str, str](), sorted(imported)
    for dag_id in reached:
        new = {other: how for other, how in neighbours[dag_id].items() if other not in imported and other not in found}
        found |= new
        reached += new
    return found


def _by_tasks(airflow: Installation) -> Iterator[Link]:
    for dag in serialized_dags.read(airflow):
        yield from ((other, dag.dag_id, f"{dag.dag_id} waits for {other}") for other in dag.waits_for)
        yield from ((dag.dag_id, other, f"{dag.dag_id} triggers {other}") for other in dag.triggers)


def _by_assets(db: Database) -> Iterator[Link]:
    uses = asset_searches.uses(db)
    awaited = {use.key for use in uses if use.awaits}
    first: dict[str, str] = {}
    for use in uses:
        if use.key in awaited and (other := first.setdefault(use.key, use.dag_id)) != use.dag_id:
            yield other, use.dag_id, f"{other} and {use.dag_id} share the asset {use.key.partition(':')[2]}"
