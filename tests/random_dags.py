"""Random graphs for property tests."""

from msgspec.structs import replace

from turnout.core import lengths
from turnout.core.graph import Graph, Retry, Role, TaskSpec
from turnout.core.rules import TriggerRule

RULES = [
    each for each in TriggerRule if each not in (TriggerRule.ALL_DONE_SETUP_SUCCESS, TriggerRule.ALL_CHOSEN_SUCCESS)
]


def random_graph(rng, size, *, mapping=False, teardown=False, retries=False, own_rules=False):
    tasks, expansions = [], {}
    for number in range(size):
        task_id = f"t{number}"
        upstream = [task.task_id for task in tasks if rng.random() < 2 / (number + 1)]
        rule = TriggerRule.ALL_SUCCESS if rng.random() < 0.4 else rng.choice(RULES)
        role = rng.choice([Role.WORK] * 4 + [Role.SETUP, Role.TEARDOWN]) if teardown else Role.WORK
        expansion = None
        if role is Role.TEARDOWN:
            rule = TriggerRule.ALL_DONE_SETUP_SUCCESS
        elif mapping and tasks and tasks[-1].expansion and rng.random() < 0.4:
            # The next task of a mapped group.
            expansion = tasks[-1].expansion
            upstream = sorted({*upstream, tasks[-1].task_id}, key=lambda name: int(name[1:]))
        elif mapping and rng.random() < 0.25:
            expansion = task_id
            from_output = upstream and rng.random() < 0.7
            expansions[task_id] = (
                lengths.OutputOf(rng.choice(upstream)) if from_output else lengths.Fixed(rng.randrange(4))
            )
        retry = Retry(rng.randrange(3), rng.choice([0.0, 5.0])) if retries else Retry()
        tasks.append(
            TaskSpec(
                task_id=task_id,
                upstream=tuple(upstream),
                rule=rule,
                role=role,
                expansion=expansion,
                noop=rng.random() < 0.15,
                retry=retry,
            )
        )
    if own_rules:
        tasks = [_with_own_rules(rng, task) for task in tasks]
    return Graph(dag_id="random", tasks=tuple(tasks), expansions=expansions)


def _with_own_rules(rng, task):
    """Gives it the rules that Airflow does not have. A count may be out of reach, as it can be after a map."""
    task = replace(task, optional=tuple(parent for parent in task.upstream if rng.random() < 0.15))
    if task.role is Role.TEARDOWN or not task.required:
        return task
    at_least = TriggerRule(f"at_least({rng.randint(1, len(task.required) + (rng.random() < 0.2))})")
    return replace(task, rule=rng.choice([task.rule, at_least, TriggerRule.ALL_CHOSEN_SUCCESS]))
