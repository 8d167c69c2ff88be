"""What if: a simulated run on the graph. The scenario is in the address, in the words of `turnout simulate`."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fastapi import Request, Response

from turnout.analysis import by_conf, outcomes
from turnout.analysis.scenario import Scenario, key_of, parse_choice
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.analysis.why import tracing
from turnout.control.run_request import parse_conf
from turnout.core.access.permissions import Permission
from turnout.core.errors import UserError
from turnout.core.states import TaskKey, TaskState
from turnout.operations.dags import checks, previews, stored
from turnout.store import runs
from turnout.web.app_state import CHECKING, Db, state_of
from turnout.web.auth.access import AsViewer
from turnout.web.pages import heading, links
from turnout.web.pages.folded_groups import Folding, Toggled, search_redirect
from turnout.web.pages.history import run_scenario
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.live import LIVE
from turnout.web.pages.render import page, page_router, redirect

router = page_router()
router.dependencies.append(CHECKING)

_OUTCOMES = {"succeeds": "", "fails": "fail", "skips itself": "skip", "is slow": "slow"}
_ITEM_COUNTS = (0, 1, 2, 5)
# If a DAG has more controls than this, each is shown only once its task is selected or set.
_MOST_CONTROLS = 8
_MOST_NAMED, _MOST_INDEXES = 20, 5


class ControlOption(NamedTuple):
    label: str
    link: str
    is_taken: bool


class Control(NamedTuple):
    task_id: str
    verb: str
    options: list[ControlOption]


def link(
    dag_id: str, scenario: Scenario, task: str | None = None, toggled: list[str] | None = None, conf: str = ""
) -> str:
    words, query = scenario.arguments(), dict[str, list[str]]()
    for option, value in zip(words[::2], words[1::2], strict=True):
        query.setdefault(option.removeprefix("--"), []).append(value)
    return links.dag(dag_id, "what-if", **query, task=task, toggle=toggled, conf=conf)


@router.get(f"{DAG}/what-if", dependencies=LIVE)
def what_if(
    request: Request,
    actor: AsViewer,
    db: Db,
    dag_id: DagId,
    toggled: Toggled = None,
    task: str | None = None,
    like: str | None = None,
    conf: str = "",
) -> Response:
    """`like` names a run to start from."""
    version = stored.version(db, dag_id)
    subject, checked = state_of(request).inspect(db, version)
    if address := search_redirect(request, subject.graph):
        return redirect(address)
    if like:
        scenario, is_partial = run_scenario.of(subject, runs.instances(db, stored.run(db, dag_id, like).id))
        address = link(dag_id, scenario, task if task in subject.tasks else None)
        return redirect(address + "&partial=1" * is_partial)
    spec, scenario = stored.task_spec(subject.graph, task) if task else None, _scenario_in(request, subject)
    # An index that the scenario names may be gone, since the number of items can be changed on the page.
    scenario.validate(subject)
    given = parse_conf(conf) if conf.strip() else None
    if given is not None:
        actor.require(Permission.EDIT, dag_id)
    run = Simulation(subject, scenario, preview=previews.of_version(version, given))
    command = scenario.command(checks.display_path(version.file.path), dag_id if checked.has_siblings else None)
    unused = [name for name in (*scenario.choose, *scenario.fail, *scenario.skip, *scenario.slow) if not run.has(name)]
    evidence = replace(outcomes.evidence_of(run), file=version.file)
    explanation = tracing.of_tasks(evidence, run.of(task)) if task else tracing.of_run(evidence)
    return page(
        request,
        "what_if.html",
        dag=heading.of_dag(request, db, dag_id),
        spec=spec,
        state=_glyph(run),
        controls=list(_Controls(run, task, toggled, conf)),
        explanation=explanation,
        drawing=Folding(request, subject.graph, toggled, task).drawing(evidence, explanation),
        command=command if given is None else f"{command} --conf {shlex.quote(conf)}",
        by_conf=[] if given is None else by_conf.lines(run, given),
        unused=unused,
        is_changed=bool(scenario.arguments() or conf),
    )


def _scenario_in(request: Request, subject: Subject) -> Scenario:
    given = request.query_params.getlist
    choose, items = (dict(text.partition("=")[::2] for text in given(name)) for name in ("choose", "items"))
    if not all(count.isascii() and count.isdigit() and len(count) < 10 for count in items.values()):
        raise UserError("Write a number of items as TASK=3.")
    choices = {name: parse_choice(subject, name, text) for name, text in choose.items()}
    counts = {name: int(count) for name, count in items.items()}
    return Scenario(choices, tuple(given("fail")), tuple(given("skip")), tuple(given("slow")), counts)


def _glyph(run: Simulation) -> str:
    has_failures = any(each.state is TaskState.FAILED for each in run.instances)
    return "flawed" if has_failures and run.state == "success" else run.state.value


class _Controls:
    """The controls of the page. Each option links to the current scenario with that one setting changed."""

    def __init__(self, run: Simulation, selected: str | None, toggled: list[str] | None, conf: str) -> None:
        self._run, self._subject, self._scenario = run, run.subject, run.scenario
        self._selected, self._toggled, self._conf = selected, toggled, conf

    def __iter__(self) -> Iterator[Control]:
        scenario, subject = self._scenario, self._subject
        sources = subject.topology.in_order(subject.topology.map_sources)
        is_few = len(subject.deciders) + len(sources) <= _MOST_CONTROLS
        for decider in subject.deciders:
            if is_few or decider in (self._selected, *scenario.choose):
                yield Control(
                    decider, "is" if decider in subject.approvals else "returns", list(self._choices(decider))
                )
        for source in sources:
            if is_few or source in (self._selected, *scenario.items):
                yield Control(source, "gives items", list(self._counts(source)))
        named = [*scenario.fail, *scenario.skip, *scenario.slow]
        # Each option's link repeats the whole scenario, so a long one has controls for only a part.
        if len(named) > _MOST_NAMED:
            named = sorted(named, key=lambda name: key_of(name).task_id != self._selected)[:_MOST_NAMED]
        indexes = [each.key for each in self._run.of(self._selected)[:_MOST_INDEXES]] if self._selected else []
        for name in dict.fromkeys(filter(None, [*named, self._selected, *map(str, indexes)])):
            yield Control(name, "", list(self._outcomes(name)))

    def _choices(self, decider: str) -> Iterator[ControlOption]:
        default = self._run.decisions.get(TaskKey(decider), self._subject.default_choice(decider))
        taken = self._scenario.choose.get(decider, default)
        for choice in dict.fromkeys([*outcomes.all_choices(self._subject, decider), taken]):
            label = str(choice) if isinstance(choice, bool) else ", ".join(choice) or "nothing"
            if decider in self._subject.approvals:
                label = "approved" if choice else "rejected"
            changed = replace(self._scenario, choose={**self._scenario.choose, decider: choice})
            yield self._option(label, changed, choice == taken)

    def _counts(self, source: str) -> Iterator[ControlOption]:
        taken = self._run.items.get(source, 1 if self._subject.tasks[source].expansion else self._subject.default_items)
        for count in sorted({*_ITEM_COUNTS, taken}):
            changed = replace(self._scenario, items={**self._scenario.items, source: count})
            yield self._option(str(count), changed, count == taken)

    def _outcomes(self, name: str) -> Iterator[ControlOption]:
        now: dict[str, tuple[str, ...]] = {kind: getattr(self._scenario, kind) for kind in ("fail", "skip", "slow")}
        for label, outcome in _OUTCOMES.items():
            fail, skip, slow = (
                (*(each for each in names if each != name), *[name] * (kind == outcome)) for kind, names in now.items()
            )
            is_taken = name in now[outcome] if outcome else not any(name in names for names in now.values())
            yield self._option(label, replace(self._scenario, fail=fail, skip=skip, slow=slow), is_taken)

    def _option(self, label: str, scenario: Scenario, is_taken: bool) -> ControlOption:
        address = link(self._subject.graph.dag_id, scenario, self._selected, self._toggled, self._conf)
        return ControlOption(label, address, is_taken)
