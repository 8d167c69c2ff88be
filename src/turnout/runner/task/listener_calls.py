"""Loading listeners and calling a hook, under a time limit. A failure is logged, and is the caller's to act on."""

import functools
import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from turnout import settings
from turnout.runner import alarm
from turnout.runner.task import open_sessions
from turnout.sdk.extensions import listeners, plugins
from turnout.sdk.extensions.listeners import Hook
from turnout.sdk.models.sessions import Session
from turnout.sdk.runtime import tracebacks

log = logging.getLogger("airflow.listeners")

Watching = Callable[[], AbstractContextManager[object]]


class ListenerTimeout(BaseException):
    """It is a BaseException, so that a listener's own retry loop does not swallow it."""


@functools.cache
def _limit() -> tuple[float, str]:
    seconds = settings.number("turnout", "listener_timeout")
    return seconds, f"It was stopped after {seconds:g} s, by [turnout] listener_timeout."


def _time_limit() -> AbstractContextManager[None]:
    seconds, message = _limit()
    return (
        alarm.raising_after(seconds, ListenerTimeout(message), allows_for_load=True) if seconds > 0 else nullcontext()
    )


def _failure(doing: str, error: BaseException) -> str:
    log.error("%s failed.", doing, exc_info=error)
    return f"{doing} raised {type(error).__name__}: {tracebacks.message(error, 200)}"


def load(source: str, plugin: str | None = None, watching: Watching = nullcontext) -> tuple[list[Hook], str | None]:
    """Returns the hooks of one plugin of the source, or of all, and the failure if it does not import."""
    try:
        with _time_limit(), watching():
            chosen = [each for each in plugins.current().of_source(source) if plugin in (None, each.name)]
            return [hook for each in chosen for hook in listeners.hooks_of(each) if hook.is_called], None
    except (Exception, SystemExit, ListenerTimeout) as error:
        return [], _failure(f"Importing the listeners of {source}", error)


def call(hook: Hook, offered: Mapping[str, Any]) -> str | None:
    """The hook gets the arguments that it names. Returns its failure, if any."""
    offered = {"session": Session, **offered}
    try:
        with open_sessions.committing(), _time_limit():
            hook.function(**{name: offered[name] for name in hook.parameters if name in offered})
    except (Exception, SystemExit, ListenerTimeout) as error:
        return _failure(f"The hook {hook.name}", error)
    return None
