"""What a person can decide, by the arguments of the task that asks them."""

import itertools
import sys
from collections.abc import Mapping
from typing import Any

from turnout.core.facts import Branch, Returned, ShortCircuit
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.mapped_operator import MappedOperator
from turnout.sdk.static_analysis.reach import is_ours

# Beyond this many options that can be chosen together, their combinations are not listed.
_MOST_COMBINED = 5


def asks(cls: type[BaseOperator], kind: str = "HITLOperator") -> bool:
    """A file that has no such task does not pay for importing their module."""
    module = sys.modules.get("turnout.sdk.operators.hitl")
    return module is not None and issubclass(cls, getattr(module, kind))


def of_approval(cls: type[BaseOperator], settings: Mapping[str, Any]) -> ShortCircuit | None:
    if not asks(cls, "ApprovalOperator"):
        return None
    ignores_rules, fails = (bool(settings.get(name)) for name in ("ignore_downstream_trigger_rules", "fail_on_reject"))
    conditions = (True,) if fails else (True, False)
    return ShortCircuit(ignores_rules, conditions, ignores_rules, is_approval=True, fails_on_reject=fails)


def of_branch(task: BaseOperator, cls: type[BaseOperator], settings: Mapping[str, Any]) -> Branch:
    """A mapped task may get any of these arguments from its items, and then nothing is known."""
    own = ("execute", "execute_complete", "do_branch", "skip_all_except", "pre_execute")
    is_plain = asks(cls, "HITLBranchOperator") and all(is_ours(getattr(cls, name)) for name in own)
    options, mapping = settings.get("options"), settings.get("options_mapping") or {}
    if not (is_plain and isinstance(options, list | tuple) and isinstance(mapping, dict)):
        return Branch()
    if {"options", "options_mapping"} & {*cls.template_fields} or _may_vary(task):
        return Branch()
    targets = {str(option): str(mapping.get(option, option)) for option in options}
    names = list(dict.fromkeys(targets.values()))
    is_complete = not settings.get("multiple") or len(names) <= _MOST_COMBINED
    sizes = range(1, len(names) + 1) if settings.get("multiple") and is_complete else [1]
    results = (Returned(each, task.defined_at) for size in sizes for each in itertools.combinations(names, size))
    return Branch(tuple(results), is_complete, tuple(targets.items()))


def _may_vary(task: BaseOperator) -> bool:
    if not isinstance(task, MappedOperator):
        return False
    expanded = task.expand_input.value
    return not isinstance(expanded, dict) or not expanded.keys().isdisjoint({"options_mapping", "multiple"})
