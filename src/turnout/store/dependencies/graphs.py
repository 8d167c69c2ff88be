"""The graphs of many versions at once."""

from collections.abc import Collection, Iterator
from itertools import islice

from sqlalchemy import select

from turnout.core.graph import Graph
from turnout.store.db.database import Database
from turnout.store.tables import dags, versions

_AT_ONCE = 200


def current(db: Database) -> dict[str, bool]:
    """Whether each DAG of the sources is paused, by the digest of its version."""
    return dict(db.execute(select(versions.c.digest, dags.c.is_paused).join(dags).where(dags.c.is_active)).all())


def by_digest(db: Database, digests: Collection[str]) -> Iterator[tuple[str, Graph]]:
    rest = iter(digests)
    while some := list(islice(rest, _AT_ONCE)):
        query = select(versions.c.digest, versions.c.graph).where(versions.c.digest.in_(some))
        yield from ((digest, graph) for digest, graph in db.execute(query).all())


def digests_of_dags(db: Database) -> list[tuple[str, str, str]]:
    """Each DAG with its source and the digest of its version, also if no file defines it any longer."""
    query = select(dags.c.dag_id, dags.c.source, versions.c.digest).join(versions)
    return [(dag_id, source, digest) for dag_id, source, digest in db.execute(query).all()]
