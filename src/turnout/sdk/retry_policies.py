"""A task's `retry_policy`: it decides from the exception whether to try again, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum

from turnout.sdk.definition import arguments
from turnout.sdk.runtime.context import Context
from turnout.sdk.utils.helpers import import_string


class RetryAction(Enum):
    """No action gives a task more tries than its `retries`."""

    RETRY = "retry"
    FAIL = "fail"
    DEFAULT = "default"


@dataclass(frozen=True)
class RetryDecision:
    action: RetryAction = RetryAction.DEFAULT
    retry_delay: timedelta | None = None
    reason: str | None = None

    @classmethod
    def fail(cls, reason: str | None = None) -> "RetryDecision":
        return cls(RetryAction.FAIL, None, reason)

    @classmethod
    def retry(cls, delay: timedelta | None = None, reason: str | None = None) -> "RetryDecision":
        return cls(RetryAction.RETRY, delay, reason)

    @classmethod
    def default(cls) -> "RetryDecision":
        return cls()


class RetryPolicy:
    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        raise NotImplementedError(f"{type(self).__name__} has no evaluate method.")


@dataclass
class RetryRule:
    """`exception` is a class or its dotted path, or a list of those."""

    exception: type[BaseException] | str | list[type[BaseException] | str]
    action: RetryAction = RetryAction.RETRY
    retry_delay: timedelta | None = None
    reason: str | None = None
    match_subclasses: bool = True

    def __post_init__(self) -> None:
        for each in arguments.as_list(self.exception):
            if isinstance(each, str) and "." not in each:
                raise ValueError(f"Name the exception {each!r} by its whole path, such as 'builtins.ValueError'.")

    def matches(self, exc: BaseException) -> bool:
        classes = [import_string(each) if isinstance(each, str) else each for each in arguments.as_list(self.exception)]
        return isinstance(exc, tuple(classes)) if self.match_subclasses else type(exc) in classes


@dataclass
class ExceptionRetryPolicy(RetryPolicy):
    """The first rule that matches decides."""

    rules: Sequence[RetryRule]
    default: RetryAction = RetryAction.DEFAULT

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        for rule in self.rules:
            if rule.matches(exception):
                return RetryDecision(rule.action, rule.retry_delay, rule.reason)
        return RetryDecision(self.default)
