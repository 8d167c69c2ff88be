"""What reading the code of a DAG's tasks shows, beyond its graph. Only `check` and `simulate` ask for it."""

from msgspec import Struct


class DagFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    dag_id: str
