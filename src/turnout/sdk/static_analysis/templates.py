"""What a task's Jinja templates ask for: params, and the values of other tasks."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, cast

from turnout.core.facts import Input, Pull
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.static_analysis.inputs import OF_OTHER_RUNS

if TYPE_CHECKING:
    from jinja2 import Environment, nodes


class TemplateUses(NamedTuple):
    # The params without which a template cannot be rendered.
    params: tuple[str, ...] = ()
    inputs: tuple[Input, ...] = ()
    pulls: tuple[Pull, ...] = ()


class TemplateReader:
    """Reads the templates of one DAG's tasks, which share their Jinja settings and often their texts."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, bool], TemplateUses] = {}

    def uses(self, task: BaseOperator, texts: Iterable[str], endings: tuple[str, ...]) -> TemplateUses:
        """A text with one of the endings names a template file."""
        found = []
        for text in texts:
            is_file = text.endswith(endings)
            if is_file or ("{" in text and _may_ask(text)):
                if (text, is_file) not in self._known:
                    self._known[text, is_file] = _read(task, text, is_file=is_file)
                found.append(self._known[text, is_file])
        return TemplateUses(
            tuple(name for each in found for name in each.params),
            tuple(taken for each in found for taken in each.inputs),
            tuple(pull for each in found for pull in each.pulls),
        )


def _read(task: BaseOperator, text: str, *, is_file: bool) -> TemplateUses:
    # Most DAGs have no such template, and never import Jinja.
    import jinja2

    environment = task.get_template_env()
    with contextlib.suppress(jinja2.TemplateError, OSError, UnicodeDecodeError):
        if is_file and environment.loader:
            text = environment.loader.get_source(environment, text)[0]
        if _may_ask(text):
            return _uses(_with_includes(environment, text, set()))
    return TemplateUses()


def _may_ask(text: str) -> bool:
    return "params" in text or "xcom_pull" in text or ("{%" in text and "include" in text)


def _with_includes(environment: "Environment", text: str, seen: set[str]) -> "nodes.Template":
    """Parses it, and hangs each file below the first statement that includes it, under that statement's conditions."""
    from jinja2 import TemplateError, nodes

    template = environment.parse(text)
    for include in list(template.find_all(nodes.Include)):
        match include.template:
            case nodes.Const(value=str(name)) if environment.loader and include.with_context and name not in seen:
                seen.add(name)
                with contextlib.suppress(TemplateError):
                    source = environment.loader.get_source(environment, name)[0]
                    include.template = cast(nodes.Expr, _with_includes(environment, source, seen))
    return template


def _uses(template: "nodes.Template") -> TemplateUses:
    from jinja2 import nodes

    params, inputs, pulls = [], [], []
    for node, is_guarded, is_tested in _walk(template, is_guarded=False, is_tested=False):
        match node:
            case nodes.Getattr(node=nodes.Name(name="params")) if not (is_guarded or hasattr(dict, node.attr)):
                params.append(node.attr)
            case nodes.Getitem(node=nodes.Name(name="params"), arg=nodes.Const(value=str(name))) if not is_guarded:
                params.append(name)
            case nodes.Call(node=nodes.Getattr(attr="xcom_pull"), dyn_args=None, dyn_kwargs=None):
                given = dict(zip(("task_ids", "dag_id"), node.args, strict=False))
                given |= {each.key: each.value for each in node.kwargs}
                is_optional = is_guarded or is_tested or "default" in given
                match given.get("task_ids"):
                    case _ if not OF_OTHER_RUNS.isdisjoint(given):
                        pass
                    case None:
                        pulls.append(Pull(()))
                    case nodes.Const(value=str(source)):
                        inputs.append(Input(source, is_optional, in_template=True))
                    case nodes.List(items=items) | nodes.Tuple(items=items):
                        sources = [str(each.value) for each in items if isinstance(each, nodes.Const)]
                        inputs += [Input(each, is_optional, is_unread=True, in_template=True) for each in sources]
    rebinds = any(each.name == "params" and each.ctx != "load" for each in template.find_all(nodes.Name))
    return TemplateUses(() if rebinds else tuple(params), tuple(inputs), tuple(pulls))


def _walk(node: "nodes.Node", *, is_guarded: bool, is_tested: bool) -> Iterator[tuple["nodes.Node", bool, bool]]:
    """A node is guarded if it may be undefined or not be reached. It is tested if it may be None."""
    from jinja2 import nodes

    yield node, is_guarded, is_tested
    always: nodes.Node | None = None
    match node:
        case nodes.If(test=always) | nodes.CondExpr(test=always) | nodes.Or(left=always) | nodes.And(left=always):
            is_guarded_below = is_tested = True
        case nodes.For(iter=always):
            is_guarded_below = True
        # A value that is given a name may be tested under that name.
        case nodes.Filter(name="default" | "d") | nodes.Test() | nodes.Macro() | nodes.Assign() | nodes.With():
            is_guarded_below = True
        case _:
            is_guarded_below = is_guarded
    for child in node.iter_child_nodes():
        yield from _walk(child, is_guarded=is_guarded if child is always else is_guarded_below, is_tested=is_tested)
