"""What a task asks a person, and their answer. Both are stored, so a new field needs a default."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from turnout.core import values
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.params import ParamSpec, equals_default, violation
from turnout.core.states import TaskKey

APPROVE, REJECT = "Approve", "Reject"
REJECTION_FAILS = "It was rejected, and has fail_on_reject."


class AssignedUser(Struct, frozen=True):
    id: str
    name: str

    @property
    def username(self) -> str:
        """Airflow's FAB auth manager numbers its users, and the others identify them by their usernames."""
        return self.name if self.id.isdecimal() else self.id


class Answer(Struct, frozen=True, omit_defaults=True):
    chosen: tuple[str, ...]
    at: float
    # None if the defaults were taken at the timeout.
    user: str | None = None
    # A value for each param of the question, encoded as in values.py.
    params: dict[str, str] = field(default_factory=dict)


class Question(Struct, frozen=True, omit_defaults=True):
    subject: str
    options: tuple[str, ...]
    # Markdown.
    body: str | None = None
    defaults: tuple[str, ...] = ()
    multiple: bool = False
    params: dict[str, ParamSpec] = field(default_factory=dict)
    # With none, any user may answer.
    assigned: tuple[AssignedUser, ...] = ()

    def is_for(self, username: str | None) -> bool:
        return not self.assigned or any(username in (each.id, each.username) for each in self.assigned)

    def default_answer(self, at: float) -> Answer | None:
        return Answer(self.defaults, at, None, self._default_params()) if self.defaults else None

    def answer(self, chosen: Sequence[str], given: Mapping[str, Any], user: str, at: float) -> Answer:
        """Raises unless it is a valid answer. `given` is plain JSON, and a param that it lacks has its default."""
        if problems := self._choice_problems(chosen) + self._param_problems(given):
            raise UserError(" ".join(problems))
        params = self._default_params() | {name: values.from_plain(each) for name, each in given.items()}
        return Answer(tuple(dict.fromkeys(chosen)), at, user, params)

    def _default_params(self) -> dict[str, str]:
        return {name: param.default or "null" for name, param in self.params.items()}

    def _choice_problems(self, chosen: Sequence[str]) -> list[str]:
        advice = f"Choose {'one or more' if self.multiple else 'one'} of {quoted(self.options, most=20)}."
        for option in chosen:
            if option not in self.options:
                return [f"{option[:100]!r} is not an option.{did_you_mean(option[:100], self.options)} {advice}"]
        return [advice] if not chosen or (len(set(chosen)) > 1 and not self.multiple) else []

    def _param_problems(self, given: Mapping[str, Any]) -> list[str]:
        unknown = [name[:100] for name in given if name not in self.params]
        found = [f"There is no param {name!r}.{did_you_mean(name, self.params)}" for name in unknown[:3]]
        for name, param in self.params.items():
            if name not in given:
                found += [f"The param {name!r} needs a value."] * (param.default is None)
            elif problem := violation(given[name], param.schema, is_default=equals_default(param, given[name])):
                found.append(f"The param {name!r} is invalid: {problem}.")
        return found


class QuestionRecord(Struct, frozen=True):
    """A question that one launch of a task has asked. It outlives a clearing."""

    key: TaskKey
    launch: int
    try_number: int
    question: Question
    asked_at: float
    answer: Answer | None = None


def quoted(options: Sequence[str], *, most: int = 6) -> str:
    return listing(list(map(repr, options)), most=most)
