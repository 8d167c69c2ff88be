"""Turnout's own routes. Each gives the JSON of the command of the same name."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from turnout.analysis import outcomes
from turnout.analysis.scenario import Scenario, as_decided
from turnout.analysis.simulation import Simulation
from turnout.core.access.permissions import Permission
from turnout.core.states import UNMAPPED
from turnout.operations.dags import previews, stored
from turnout.operations.runs import why
from turnout.web.api.common import DAG, RUN, TASK, Body, Count, Index, router_for
from turnout.web.app_state import CHECKING, Db, Shared
from turnout.web.auth.access import AsViewer

router = router_for("Why, check and simulate")


class WhatIf(Body):
    """A task is named `id` or, for one index of a mapped task, `id[index]`. A group stands for its tasks."""

    choose: dict[str, bool | str | list[str]] = Field({}, description="What branches and short circuits return.")
    fail: list[str] = Field([])
    skip: list[str] = Field([], description="These skip themselves.")
    slow: list[str] = Field([], description="These start only when no other task can go on.")
    items: dict[str, Count] = Field({}, description="How many items each gives to the tasks that are mapped over it.")
    conf: dict[str, Any] | None = Field(None, description="It decides what the other fields leave open, where it can.")


@router.get(f"{DAG}/why")
def explain_dag(
    db: Db,
    dag_id: str,
    run: str | None = None,
    task_id: str | None = None,
    map_index: Index = UNMAPPED,
    upcoming: Annotated[bool, Query(alias="next")] = False,
    late: bool = False,
) -> dict[str, Any]:
    """`run` is a run id or a logical date, and by default the latest run. That run need not exist."""
    index = None if map_index == UNMAPPED else map_index
    return why.answer(db, why.Question(dag_id, task_id, run, index, upcoming, late)).as_data()


@router.get(f"{RUN}/why")
def explain_run(db: Db, dag_id: str, run_id: str, late: bool = False) -> dict[str, Any]:
    return explain_dag(db, dag_id, stored.run(db, dag_id, run_id).run_id, late=late)


@router.get(f"{TASK}/why")
def explain_task(
    db: Db, dag_id: str, run_id: str, task_id: str, map_index: Index = UNMAPPED, late: bool = False
) -> dict[str, Any]:
    """It takes a task group too. Without an index, it explains every index of a mapped task."""
    return explain_dag(db, dag_id, stored.run(db, dag_id, run_id).run_id, task_id, map_index, late=late)


@router.get(f"{DAG}/check", dependencies=[CHECKING])
def check_dag(db: Db, shared: Shared, dag_id: str) -> dict[str, Any]:
    return shared.check(db, stored.version(db, dag_id)).as_data()


@router.post(f"{DAG}/simulate", dependencies=[CHECKING])
def simulate_dag(actor: AsViewer, db: Db, shared: Shared, dag_id: str, body: WhatIf) -> dict[str, Any]:
    """No task is run, and nothing is stored. A conf takes the role User, since the DAG's code computes with it."""
    if body.conf is not None:
        actor.require(Permission.EDIT, dag_id)
    subject, _ = shared.inspect(db, stored.version(db, dag_id))
    choices = {
        name: (choice,) if isinstance(choice, str) else choice if isinstance(choice, bool) else tuple(choice)
        for name, choice in body.choose.items()
    }
    choices = {name: as_decided(subject, name, choice) for name, choice in choices.items()}
    scenario = Scenario(choices, tuple(body.fail), tuple(body.skip), tuple(body.slow), body.items)
    run = Simulation.validated(subject, scenario, previews.of_version(stored.version(db, dag_id), body.conf))
    return {"dag_id": dag_id} | outcomes.as_data(run, body.conf)
