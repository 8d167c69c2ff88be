"""What a branch or a short circuit can decide."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from turnout.core.facts import Branch, Returned, ShortCircuit
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.xcom_arg import XComArg
from turnout.sdk.operators.branch import BaseBranchOperator, BranchMixIn, SkipMixin
from turnout.sdk.operators.calendar_branches import LatestOnlyOperator
from turnout.sdk.operators.python import BranchPythonOperator, ShortCircuitOperator
from turnout.sdk.static_analysis import questions
from turnout.sdk.static_analysis.reach import Sign, is_ours
from turnout.sdk.static_analysis.returns import UNREADABLE, Return, returns, tests_fixed_values
from turnout.sdk.static_analysis.source import keywords_at

# A subclass that has its own version of one of these may decide by something other than the function's result.
_DECIDING = ("execute", "execute_callable", "do_branch", "skip", "skip_all_except", "pre_execute")
_IGNORES_RULES = "ignore_downstream_trigger_rules"
_CONFIGURED = ("follow_task_ids_if_true", "follow_task_ids_if_false")


def unread(cls: type[BaseOperator], settings: Mapping[str, Any]) -> Branch | ShortCircuit | None:
    """Returns what the operator's class alone shows about its decisions, without reading any function."""
    if issubclass(cls, ShortCircuitOperator):
        return ShortCircuit(bool(settings.get(_IGNORES_RULES, True)))
    return Branch() if issubclass(cls, BranchMixIn) else questions.of_approval(cls, settings)


def read(
    task: BaseOperator, cls: type[BaseOperator], settings: Mapping[str, Any], arguments: Mapping[str, Any], signs: Sign
) -> Branch | ShortCircuit | None:
    """`settings` are the operator's arguments, and `arguments` those of its function."""
    kind = unread(cls, settings) or (Branch() if issubclass(cls, SkipMixin) and Sign.BRANCHES in signs else None)
    if kind is None:
        return None
    if questions.asks(cls):
        return questions.of_branch(task, cls, settings) if isinstance(kind, Branch) else kind
    if isinstance(kind, ShortCircuit) and kind.all_descendants and task.defined_at:
        kind = replace(kind, overrides_on_purpose=_IGNORES_RULES in keywords_at(task.defined_at))
    function = cls.choose_branch if issubclass(cls, BaseBranchOperator) else settings.get("python_callable")
    is_plain = Sign.EXITS not in signs and all(is_ours(getattr(cls, name)) for name in _DECIDING if hasattr(cls, name))
    if function is LatestOnlyOperator.choose_branch:
        found = [Return(tuple(sorted(task.downstream_task_ids))), Return(())]
    elif all(name in settings for name in _CONFIGURED) and (function is None or is_ours(function)):
        found = [Return(settings[name]) for name in _CONFIGURED]
    elif issubclass(cls, BaseBranchOperator | BranchPythonOperator | ShortCircuitOperator) and is_plain:
        found = returns(function)
    else:
        return kind
    if isinstance(kind, ShortCircuit):
        conditions = {bool(each.value) for each in found}
        is_known = len(conditions) == 1 and all(each.value is not UNREADABLE for each in found)
        return replace(kind, conditions=tuple(conditions)) if is_known else kind
    fixed = [name for name, value in arguments.items() if not isinstance(value, XComArg) and "{" not in str(value)]
    may_be_dead = tests_fixed_values(function, [*fixed, "self"])
    results: dict[frozenset[str], Returned] = {}
    for each in found:
        if (names := _names(each.value)) is not None:
            results.setdefault(frozenset(names), Returned(names, each.where, may_be_dead))
    return Branch(tuple(results.values()), is_plain and all(_names(each.value) is not None for each in found))


def _names(value: object) -> tuple[str, ...] | None:
    items = () if value is None else tuple(value) if isinstance(value, list | tuple | set) else (value,)
    return items if all(isinstance(item, str) and "{" not in item for item in items) else None
