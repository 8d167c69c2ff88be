"""What grants and a DAG's access_control allow."""

import pytest

from turnout.core.access import rights
from turnout.core.access.permissions import Grant, Permission
from turnout.core.access.rights import Labels
from turnout.sdk.definition import access_control

DAGS = {
    "sales_etl": ("main", Labels(("sales",), None, None)),
    "sales_etl.part": ("main", Labels((), "sales_etl", None)),
    "payroll": ("hr", Labels((), None, access_control.frozen({"hr": {"can_dag_edit"}, "audit": ["can_read"]}))),
    "closed": ("main", Labels(("sales",), None, {})),
}


def allowed(permission, *grants, roles=("team",)):
    held = rights.of_roles(roles, [Grant(*each.split(" on ")) for each in grants], DAGS)
    return {dag_id for dag_id in DAGS if held.allow(permission, dag_id)}


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        ("DAGs", set(DAGS)),
        ("DAG:sales_etl", {"sales_etl", "sales_etl.part"}),
        ("DAG:sales", set()),
        ("DAG:*l*e*", {"sales_etl", "sales_etl.part", "closed"}),
        ("Tag:sales", {"sales_etl", "sales_etl.part", "closed"}),
        ("Source:hr", {"payroll"}),
        # An access_control takes the place of a grant by id, even if it is empty.
        ("DAG:payroll", set()),
        ("DAG:closed", set()),
        ("DAG Runs", set()),
    ],
)
def test_a_grant_holds_for_the_dags_that_it_names(resource, expected):
    assert allowed(Permission.READ, f"can_read on {resource}") == expected
    assert allowed(Permission.READ, f"can_edit on {resource}") == expected
    assert allowed(Permission.EDIT, f"can_read on {resource}") == set()


def test_runs_take_their_own_permission_and_that_to_edit_the_dag():
    assert allowed(Permission.EDIT, roles=["hr"]) == allowed(Permission.READ, roles=["audit"]) == {"payroll"}
    assert allowed(Permission.CREATE_RUNS, roles=["hr"]) == set()
    assert allowed(Permission.CREATE_RUNS, "can_create on DAG Runs", roles=["audit"]) == set()
    assert allowed(Permission.CREATE_RUNS, "can_create on DAG Runs", roles=["hr"]) == {"payroll"}
    assert allowed(Permission.DELETE_RUNS, "can_edit on DAGs", "can_delete on DAG Run:pay*") == {"payroll"}
    assert allowed(Permission.DELETE, "can_edit on DAGs", "can_delete on DAG Runs") == set()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["team"], "must be like"),
        ({"team": "can_read"}, "must be like"),
        ({"team": {"Variables": {"can_read"}}}, "must be like"),
        ({"team": {"can_raed"}}, "Did you mean 'can_read'"),
        ({"team": {"DAG Runs": {"can_edit"}}}, "'DAG Runs' has no action 'can_edit'"),
    ],
)
def test_a_wrong_access_control_is_refused(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        access_control.frozen(given)
