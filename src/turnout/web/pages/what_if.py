"""What if: a simulated run on the graph. The scenario is in the address, in the words of `turnout simulate`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fastapi import Request, Response

from turnout.analysis import outcomes
from turnout.analysis.scenario import Scenario, parse_choice
from turnout.analysis.simulation import DEFAULT_ITEMS, Simulation
from turnout.analysis.subject import Choice, Subject
from turnout.analysis.why import tracing
from turnout.core import reasons
from turnout.core.errors import UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.states import TaskState
from turnout.operations.dags import checks, stored
from turnout.store import runs
from turnout.web.app_state import CHECKING, Db, state_of
from turnout.web.pages import heading, links
from turnout.web.pages.folded_groups import Folding, Toggled, search_redirect
from turnout.web.pages.links import DAG, DagId
from turnout.web.pages.render import page, page_router, redirect

router = page_router()
router.dependencies.append(CHECKING)

_OUTCOMES = {"succeeds": "", "fails": "fail", "skips itself": "skip", "is slow": "slow"}
_ITEM_COUNTS = (0, 1, 2, 5)
# If a DAG has more controls than this, each is shown only once its task is selected or set.
_MOST_CONTROLS = 8


class ControlOption(NamedTuple):
    label: str
    link: str
    is_taken: bool


class Control(NamedTuple):
    task_id: str
    verb: str
    options: list[ControlOption]


def link(dag_id: str, scenario: Scenario, task: str | None = None, toggled: list[str] | None = None) -> str:
    words, query = scenario.arguments(), dict[str, list[str]]()
    for option, value in zip(words[::2], words[1::2], strict=True):
        query.setdefault(option.removeprefix("--"), []).append(value)
    return links.dag(dag_id, "what-if", **query, task=task, toggle=toggled)


@router.get(f"{DAG}/what-if")
def what_if(
    request: Request, db: Db, dag_id: DagId, toggled: Toggled = None, task: str | None = None, like: str | None = None
) -> Response:
    """`like` names a run to start from."""
    version = stored.version(db, dag_id)
    subject, checked = state_of(request).inspect(db, version)
    if address := search_redirect(request, subject.graph):
        return redirect(address)
    if like:
        scenario = _scenario_like(subject, runs.instances(db, stored.run(db, dag_id, like).id))
        return redirect(link(dag_id, scenario, task if task in subject.tasks else None))
    spec, scenario = stored.task_spec(subject.graph, task) if task else None, _scenario_in(request, subject)
    run = Simulation.validated(subject, scenario)
    evidence = replace(outcomes.evidence_of(run), file=version.file)
    explanation = tracing.of_tasks(evidence, run.of(task)) if task else tracing.of_run(evidence)
    return page(
        request,
        "what_if.html",
        dag=heading.of_dag(request, db, dag_id),
        spec=spec,
        state=_glyph(run),
        controls=list(_Controls(run, task, toggled)),
        explanation=explanation,
        drawing=Folding(request, subject.graph, toggled, task).drawing(evidence, explanation),
        command=scenario.command(checks.display_path(version.file.path), dag_id if checked.has_siblings else None),
        is_changed=bool(scenario.arguments()),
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


def _scenario_like(subject: Subject, instances: list[TaskInstanceRecord]) -> Scenario:
    known = [each for each in instances if each.task_id in subject.tasks]
    choose = {
        each.task_id: _choice_behind(subject, each.task_id, each.reason)
        for each in known
        if isinstance(each.reason, reasons.Decided) and each.task_id in subject.deciders
    }
    failed = dict.fromkeys(each.task_id for each in known if each.state is TaskState.FAILED)
    skipped = dict.fromkeys(each.task_id for each in known if isinstance(each.reason, reasons.SkippedItself))
    return Scenario(choose, tuple(failed), tuple(name for name in skipped if name not in failed))


def _choice_behind(subject: Subject, decider: str, decided: reasons.Decided) -> Choice:
    if decider not in subject.branches:
        return not decided.skips
    spared = [child for child in subject.topology.downstream[decider] if child not in decided.skips]
    below_others = subject.topology.descendants(spared)
    return tuple(child for child in spared if child not in below_others)


class _Controls:
    """The controls of the page. Each option links to the current scenario with that one setting changed."""

    def __init__(self, run: Simulation, selected: str | None, toggled: list[str] | None) -> None:
        self._subject, self._scenario = run.subject, run.scenario
        self._selected, self._toggled = selected, toggled

    def __iter__(self) -> Iterator[Control]:
        scenario, subject = self._scenario, self._subject
        sources = subject.topology.in_order(subject.topology.map_sources)
        is_few = len(subject.deciders) + len(sources) <= _MOST_CONTROLS
        for decider in subject.deciders:
            if is_few or decider in (self._selected, *scenario.choose):
                yield Control(decider, "returns", list(self._choices(decider)))
        for source in sources:
            if is_few or source in (self._selected, *scenario.items):
                yield Control(source, "gives items", list(self._counts(source)))
        for name in dict.fromkeys(filter(None, [*scenario.fail, *scenario.skip, *scenario.slow, self._selected])):
            yield Control(name, "", list(self._outcomes(name)))

    def _choices(self, decider: str) -> Iterator[ControlOption]:
        taken = self._scenario.choose.get(decider, self._subject.default_choice(decider))
        for choice in dict.fromkeys([*outcomes.all_choices(self._subject, decider), taken]):
            label = str(choice) if isinstance(choice, bool) else ", ".join(choice) or "nothing"
            changed = replace(self._scenario, choose={**self._scenario.choose, decider: choice})
            yield self._option(label, changed, choice == taken)

    def _counts(self, source: str) -> Iterator[ControlOption]:
        taken = self._scenario.items.get(source, 1 if self._subject.tasks[source].expansion else DEFAULT_ITEMS)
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
        return ControlOption(label, link(self._subject.graph.dag_id, scenario, self._selected, self._toggled), is_taken)
