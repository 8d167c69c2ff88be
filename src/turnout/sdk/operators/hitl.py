"""The human-in-the-loop operators: tasks that ask a person, and go on with the answer."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import urlencode

import msgspec

from turnout.core import skips
from turnout.core.approvals import questions
from turnout.core.approvals.questions import AssignedUser, Question, quoted
from turnout.sdk import dates
from turnout.sdk.definition import arguments
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.freeze import stored_param
from turnout.sdk.definition.params import Param, ParamsDict
from turnout.sdk.exceptions import AirflowException, TaskDeferred
from turnout.sdk.operators.branch import BranchMixIn, SkipMixin
from turnout.sdk.runtime.context import Context
from turnout.secrets.masking import masked

if TYPE_CHECKING:
    from turnout.sdk.task_instance import TaskInstance

# A question is part of its task's row, which is read with every other of the run.
_MOST_BYTES = 2**18


class HITLUser(TypedDict):
    id: str
    name: str


class HITLTriggerEventError(Exception):
    """The wait for an answer ended without one."""


class HITLTimeoutError(HITLTriggerEventError):
    """Nobody answered within the response_timeout, and there is no default."""


class HITLRejectException(AirflowException):
    """An approval with fail_on_reject was rejected."""


class HITLOperator(BaseOperator):
    """Asks a person to choose among `options` and to fill in `params`, and returns their answer.

    `body` is Markdown. `defaults` are taken once `response_timeout` has passed. Without them the try then fails.
    """

    template_fields: Sequence[str] = ("subject", "body")

    def __init__(
        self,
        *,
        subject: str,
        options: list[str],
        body: str | None = None,
        defaults: str | list[str] | None = None,
        multiple: bool = False,
        params: Mapping[str, Any] | None = None,
        notifiers: Any = None,
        assigned_users: HITLUser | list[HITLUser] | None = None,
        response_timeout: timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.execution_timeout and not response_timeout:
            # Airflow 3.1 had no response_timeout.
            response_timeout, self.execution_timeout = self.execution_timeout, None
        self.subject, self.body, self.options, self.multiple = subject, body, options, multiple
        self.defaults = [defaults] if isinstance(defaults, str) else defaults
        self.response_timeout = response_timeout
        self.notifiers = list(notifiers) if isinstance(notifiers, Sequence) else [notifiers] * bool(notifiers)
        self.assigned_users = [assigned_users] if isinstance(assigned_users, dict) else assigned_users
        # The DAG's params are not fields of the form.
        self.params = ParamsDict(params)
        self._field_names = tuple(self.params)
        self.hitl_summary_extra: dict[str, Any] = {}
        self.validate_options()
        self.validate_params()
        self.validate_defaults()
        self._assigned()
        if not isinstance(response_timeout, timedelta | None):
            raise TypeError(f"response_timeout must be a timedelta, but is {response_timeout!r}.")

    @property
    def serialized_params(self) -> dict[str, dict[str, Any]]:
        return {name: param.serialize() for name, param in self._fields().items()}

    @property
    def hitl_summary(self) -> dict[str, Any]:
        """For listeners. A subclass adds to it through `hitl_summary_extra`."""
        own = {name: getattr(self, name) for name in ("subject", "body", "options", "defaults", "multiple")}
        more = {"assigned_users": self.assigned_users, "serialized_params": self.serialized_params or None}
        return own | more | self.hitl_summary_extra

    def validate_options(self) -> None:
        is_list = isinstance(self.options, list | tuple) and all(isinstance(each, str) for each in self.options)
        if not (is_list and self.options):
            raise ValueError(f"options must be a list of one or more texts, but is {self.options!r}.")

    def validate_params(self) -> None:
        if "_options" in self.params:
            raise ValueError('No param may be named "_options", which a link to the form uses for the options.')

    def validate_defaults(self) -> None:
        if unknown := [each for each in self.defaults or () if each not in self.options]:
            raise ValueError(f"defaults has {quoted(unknown)}, but the options are {quoted(self.options)}.")
        if len(self.defaults or ()) > 1 and not self.multiple:
            raise ValueError("There can be several defaults only with multiple=True.")

    def validate_chosen_options(self, chosen_options: list[str]) -> None:
        if unknown := [each for each in chosen_options if each not in self.options]:
            raise ValueError(f"The answer has {quoted(unknown)}, but the options are {quoted(self.options)}.")

    def validate_params_input(self, params_input: Mapping[str, Any]) -> None:
        self.params.update(params_input)

    def process_trigger_event_error(self, event: dict[str, Any]) -> None:
        raise (HITLTimeoutError if event["error_type"] == "timeout" else HITLTriggerEventError)(event["error"])

    def execute(self, context: Context) -> Any:
        question, timeout = self._question(), self.response_timeout
        self.hitl_summary_extra["timeout_datetime"] = (dates.utcnow() + timeout).isoformat() if timeout else None
        for notifier in self.notifiers:
            notifier(context)
        raise TaskDeferred(trigger=question, method_name="execute_complete", timeout=timeout)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        if "error" in event:
            self.hitl_summary_extra["error_type"] = event["error_type"]
            self.process_trigger_event_error(event)
        answer = {name: event[name] for name in ("chosen_options", "params_input", "responded_at", "responded_by_user")}
        self.validate_chosen_options(answer["chosen_options"])
        self.validate_params_input(answer["params_input"] or {})
        self.hitl_summary_extra |= answer | {"responded_at": answer["responded_at"].isoformat()}
        return answer

    def generate_link_to_ui(
        self,
        *,
        task_instance: "TaskInstance",
        base_url: str | None = None,
        options: str | list[str] | None = None,
        params_input: dict[str, Any] | None = None,
    ) -> str:
        """The address of the form, filled in with these. Following it answers nothing."""
        chosen, given = arguments.as_list(options), params_input or {}
        self.validate_chosen_options(chosen)
        if unknown := [name for name in given if name not in self._fields()]:
            raise ValueError(f"{self.task_id} has no param {quoted(unknown)}.")
        query = [("_options", each) for each in chosen]
        query += [
            (name, each if isinstance(each, str) else json.dumps(each, default=str)) for name, each in given.items()
        ]
        return task_instance._form_url(urlencode([*query, ("map_index", task_instance.map_index)]), base_url)

    @staticmethod
    def generate_link_to_ui_from_context(
        *,
        context: Context,
        base_url: str | None = None,
        options: list[str] | None = None,
        params_input: dict[str, Any] | None = None,
    ) -> str:
        if not isinstance(task := context["task"], HITLOperator):
            raise ValueError(f"{task.task_id} is not a HITLOperator, so it has no form to link to.")
        ti = context["task_instance"]
        return task.generate_link_to_ui(task_instance=ti, base_url=base_url, options=options, params_input=params_input)

    def _fields(self) -> dict[str, Param]:
        """Unmapping adds the DAG's own params, which are not asked for."""
        of_dag = dict(self.dag.params.declared()) if self.has_dag() else {}
        declared = self.params.declared()
        return {name: each for name, each in declared if name in self._field_names or name not in of_dag}

    def _params_for_templates(self) -> ParamsDict:
        """A field that must be filled in has no value yet."""
        return ParamsDict({name: each for name, each in self.params.declared() if not each._is_required()})

    def _assigned(self) -> tuple[AssignedUser, ...]:
        try:
            return tuple(AssignedUser(str(each["id"]), str(each["name"])) for each in self.assigned_users or ())
        except (KeyError, TypeError):
            example = '[{"id": "ana", "name": "Ana"}]'
            raise ValueError(f"assigned_users must be like {example}, but is {self.assigned_users!r}.") from None

    def _question(self) -> Question:
        params = {name: stored_param(each) for name, each in self._fields().items()}
        subject, body = _storable(self.subject), None if self.body is None else _storable(self.body)
        options, defaults = tuple(dict.fromkeys(self.options)), tuple(self.defaults or ())
        question = Question(subject, options, body, defaults, bool(self.multiple), params, self._assigned())
        if (size := len(msgspec.json.encode(question))) > _MOST_BYTES:
            raise ValueError(
                f"The question takes {size:,} bytes, and the limit is {_MOST_BYTES:,}. Have its body link to the rest."
            )
        return question


class ApprovalOperator(HITLOperator, SkipMixin):
    """Offers Approve and Reject. A rejection skips the tasks directly downstream or, with fail_on_reject, fails."""

    inherits_from_skipmixin = True
    FIXED_ARGS = ("options", "multiple")
    APPROVE, REJECT = questions.APPROVE, questions.REJECT

    def __init__(
        self, *, ignore_downstream_trigger_rules: bool = False, fail_on_reject: bool = False, **kwargs: Any
    ) -> None:
        for name in self.FIXED_ARGS:
            if name in kwargs:
                raise ValueError(f"An ApprovalOperator takes no {name}. For other options, use HITLOperator.")
        super().__init__(options=[self.APPROVE, self.REJECT], multiple=False, **kwargs)
        self.ignore_downstream_trigger_rules, self.fail_on_reject = ignore_downstream_trigger_rules, fail_on_reject
        self.hitl_summary_extra["ignore_downstream_trigger_rules"] = ignore_downstream_trigger_rules
        self.hitl_summary_extra["fail_on_reject"] = fail_on_reject

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        answer = super().execute_complete(context, event)
        is_approved = self.hitl_summary_extra["approved"] = answer["chosen_options"][0] == self.APPROVE
        if not is_approved:
            if self.fail_on_reject:
                raise HITLRejectException(questions.REJECTION_FAILS)
            topology, reach = context["ti"].topology, self.ignore_downstream_trigger_rules
            self._decide("approval", self.REJECT, skips.cut_off(topology, self.task_id, all_descendants=reach))
        return answer


class HITLBranchOperator(HITLOperator, BranchMixIn):
    """Follows the chosen options. Each is the id of a task or a group, unless `options_mapping` gives one for it."""

    inherits_from_skipmixin = True

    def __init__(self, *, options_mapping: dict[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.options_mapping = self.hitl_summary_extra["options_mapping"] = options_mapping or {}
        self.validate_options_mapping()

    def validate_options_mapping(self) -> None:
        for option, target in self.options_mapping.items():
            if option not in self.options:
                raise ValueError(f"options_mapping has {option!r}, but the options are {quoted(self.options)}.")
            if not isinstance(target, str):
                raise ValueError(f"options_mapping must give a task id for {option!r}, but gives {target!r}.")

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        chosen = super().execute_complete(context, event)["chosen_options"]
        targets = self.hitl_summary_extra["branches_to_execute"] = [self.options_mapping.get(o, o) for o in chosen]
        return self.do_branch(context, targets)


class HITLEntryOperator(HITLOperator):
    """Asks for the values of `params`. Unless it is given options, it has only OK, which is also its default."""

    OK = "OK"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs if "options" in kwargs else {"options": [self.OK], "defaults": [self.OK]} | kwargs)


def _storable(text: object) -> str:
    """A template may render to any value, and to text that has a secret or that a database refuses."""
    return masked(str(text)).replace("\0", "\ufffd").encode(errors="replace").decode()
