"""Turnout's own routes. Each gives the JSON of the command of the same name."""

from typing import Any

from pydantic import Field

from turnout.analysis import outcomes
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.core.states import UNMAPPED
from turnout.operations.dags import stored
from turnout.operations.runs import explain
from turnout.web.api.common import DAG, RUN, TASK, Body, Count, Index, router_for
from turnout.web.app_state import CHECKING, Db, Shared

router = router_for("Why, check and simulate")


class WhatIf(Body):
    """A task is named `id` or, for one index of a mapped task, `id[index]`. Tasks that are not named succeed."""

    choose: dict[str, bool | str | list[str]] = Field({}, description="What branches and short circuits return.")
    fail: list[str] = Field([])
    skip: list[str] = Field([], description="These skip themselves.")
    slow: list[str] = Field([], description="These start only when no other task can go on.")
    items: dict[str, Count] = Field({}, description="How many items each gives to the tasks that are mapped over it.")


@router.get(f"{RUN}/why")
def explain_run(db: Db, dag_id: str, run_id: str) -> dict[str, Any]:
    explanation = explain.explain(db, stored.run(db, dag_id, run_id))
    return {"dag_id": dag_id, "run_id": run_id, "task_id": None} | explanation.as_data()


@router.get(f"{TASK}/why")
def explain_task(db: Db, dag_id: str, run_id: str, task_id: str, map_index: Index = UNMAPPED) -> dict[str, Any]:
    """Without an index, every index of a mapped task."""
    run = stored.run(db, dag_id, run_id)
    stored.instances(db, run, task_id)
    index = None if map_index == UNMAPPED else stored.task(db, run, task_id, map_index).map_index
    explanation = explain.explain(db, run, task_id, index)
    return {"dag_id": dag_id, "run_id": run_id, "task_id": task_id} | explanation.as_data()


@router.get(f"{DAG}/check", dependencies=[CHECKING])
def check_dag(db: Db, shared: Shared, dag_id: str) -> dict[str, Any]:
    _, checked = shared.inspect(db, stored.version(db, dag_id))
    return checked.as_data()


@router.post(f"{DAG}/simulate", dependencies=[CHECKING])
def simulate_dag(db: Db, shared: Shared, dag_id: str, body: WhatIf) -> dict[str, Any]:
    """No task is run, and nothing is stored."""
    subject, _ = shared.inspect(db, stored.version(db, dag_id))
    choices = {
        name: (choice,) if isinstance(choice, str) else choice if isinstance(choice, bool) else tuple(choice)
        for name, choice in body.choose.items()
    }
    scenario = Scenario(choices, tuple(body.fail), tuple(body.skip), tuple(body.slow), body.items)
    run = Simulation.validated(subject, scenario)
    return {"dag_id": dag_id} | outcomes.as_data(run)
