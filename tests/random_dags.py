"""Random graphs for property tests."""

from msgspec.structs import replace

from turnout.core import lengths
from turnout.core.graph import Graph, GroupSpec, Retry, Role, TaskSpec
from turnout.core.rules import TriggerRule

RULES = [
    each for each in TriggerRule if each not in (TriggerRule.ALL_DONE_SETUP_SUCCESS, TriggerRule.ALL_CHOSEN_SUCCESS)
]


def random_graph(rng, size, *, mapping=False, teardown=False, retries=False, own_rules=False, groups=False):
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
    graph = Graph(dag_id="random", tasks=tuple(tasks), expansions=expansions)
    return _with_groups(rng, graph) if groups else graph


def _with_groups(rng, graph):
    """Puts stretches of the order in groups with retries and timeouts: up to three deep, of which one may be mapped."""
    tasks, groups, expansions = list(graph.tasks), [], dict(graph.expansions)

    def enclose(start, stop, parent, name=None):
        retry, timeout = Retry(rng.choice([0, 1, 1, 2]), rng.choice([0.0, 5.0])), rng.choice([None, None, 0.03, 6])
        groups.append(group := GroupSpec(name or f"g{len(groups)}", parent, retry, timeout))
        tasks[start:stop] = [replace(task, group=group.group_id) for task in tasks[start:stop]]
        return group.group_id

    def stretch(start, stop):
        return sorted(rng.sample(range(start, stop + 1), 2))

    # A mapped group lies wholly inside another group, or wholly outside it.
    cuts = [at for at, task in enumerate(tasks) if task.expansion in (None, task.task_id)] + [len(tasks)]
    start, stop = sorted(rng.sample(cuts, 2))
    enclose(start, stop, None)
    for name in graph.expansions:
        places = [at for at, task in enumerate(tasks) if task.expansion == name]
        if len(places) > 1:
            mapped = enclose(places[0], places[-1] + 1, tasks[places[0]].group, f"each_{name}")
            expansions[mapped] = expansions.pop(name)
            tasks[places[0] : places[-1] + 1] = [replace(tasks[at], expansion=mapped) for at in places]
            enclose(*stretch(places[0], places[-1] + 1), mapped)
    if not graph.expansions:
        enclose(*stretch(start, stop), "g0")
    tasks = [replace(task, total_timeout=rng.choice([None] * 6 + [0.02, 6])) for task in tasks]
    return replace(graph, tasks=tuple(tasks), groups=tuple(groups), expansions=expansions)


def _with_own_rules(rng, task):
    """Gives it the rules that Airflow does not have. A count may be out of reach, as it can be after a map."""
    task = replace(task, optional=tuple(parent for parent in task.upstream if rng.random() < 0.15))
    if task.role is Role.TEARDOWN or not task.required:
        return task
    at_least = TriggerRule(f"at_least({rng.randint(1, len(task.required) + (rng.random() < 0.2))})")
    return replace(task, rule=rng.choice([task.rule, at_least, TriggerRule.ALL_CHOSEN_SUCCESS]))
