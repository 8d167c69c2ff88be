"""The DAGs that must move together, since one waits for, starts or feeds another."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator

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
    """Airflow has stored the ids that sensors and trigger operators name, unless those are templates."""
    query = f"""
        SELECT {airflow.as_text("s.data")}, s.data_compressed FROM serialized_dag s
        WHERE s.last_updated = (SELECT max(l.last_updated) FROM serialized_dag l WHERE l.dag_id = s.dag_id)
    """
    for text, compressed in airflow.stream(tuple[str | None, str | None], query):
        stored = json.loads(zlib.decompress(compressed.encode("latin-1")) if compressed else text or "")
        for each in stored["dag"].get("dag_dependencies", ()):
            source, target = each["source"], each["target"]
            if each["dependency_type"] == "sensor":
                yield source, target, f"{target} waits for {source}"
            elif each["dependency_type"] == "trigger":
                yield source, target, f"{source} triggers {target}"


def _by_assets(db: Database) -> Iterator[Link]:
    uses = asset_searches.uses(db)
    awaited = {use.key for use in uses if use.awaits}
    first: dict[str, str] = {}
    for use in uses:
        if use.key in awaited and (other := first.setdefault(use.key, use.dag_id)) != use.dag_id:
            yield other, use.dag_id, f"{other} and {use.dag_id} share the asset {use.key.partition(':')[2]}"
