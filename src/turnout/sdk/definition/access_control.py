"""Reading a DAG's `access_control`, in both of Airflow's forms."""

from collections.abc import Collection, Mapping

from turnout.core.access.permissions import DAG_RUNS, DAGS, Grant, Permission
from turnout.core.errors import UserError

_OLD_NAMES = {"can_dag_read": "can_read", "can_dag_edit": "can_edit"}
_FORMS = "{'role': {'can_read'}} or {'role': {'DAGs': {'can_read'}, 'DAG Runs': {'can_create'}}}"


def frozen(given: object) -> dict[str, tuple[Permission, ...]] | None:
    """It is sorted, since the order of a set must not give the DAG a new version."""
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(isinstance(role, str) for role in given):
        raise TypeError(f"access_control must be like {_FORMS}.")
    return {role: _of_role(role, given[role]) for role in sorted(given)}


def _of_role(role: str, given: object) -> tuple[Permission, ...]:
    grants = []
    for resource, actions in (given if isinstance(given, Mapping) else {DAGS: given}).items():
        if resource not in (DAGS, DAG_RUNS) or isinstance(actions, str) or not isinstance(actions, Collection):
            raise ValueError(f"The access_control of {role!r} must be like {_FORMS}.")
        grants += [Grant(_OLD_NAMES.get(action, action), resource) for action in map(str, actions)]
    try:
        for each in grants:
            each.check()
    except UserError as error:
        raise ValueError(f"In the access_control of {role!r}, {error}") from None
    return tuple(sorted({each.permission for each in grants if each.permission}))
