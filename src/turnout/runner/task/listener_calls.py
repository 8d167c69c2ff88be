"""Loading listeners and calling a hook, under a time limit. A failure is logged, and is the caller's to act on."""

import faulthandler
import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from turnout import settings
from turnout.runner import alarm
from turnout.runner.ipc.listener_protocol import Failure
from turnout.runner.task import open_sessions
from turnout.sdk.extensions import listeners, plugins
from turnout.sdk.extensions.listeners import Hook
from turnout.sdk.runtime import callables, tracebacks

log = logging.getLogger("airflow.listeners")

Watching = Callable[[], AbstractContextManager[object]]


_GRACE_SECONDS = 5.0
_MISTAKES = (AttributeError, LookupError, NameError, TypeError)


class ListenerTimeout(BaseException):
    """It is a BaseException, so that a listener's own retry loop does not swallow it."""


@functools.cache
def limit() -> tuple[float, str]:
    seconds = settings.number("turnout", "listener_timeout")
    return seconds, f"It was stopped after {seconds:g} s, by [turnout] listener_timeout."


def _time_limit() -> AbstractContextManager[None]:
    seconds, message = limit()
    return (
        alarm.raising_after(seconds, ListenerTimeout(message), allows_for_load=True) if seconds > 0 else nullcontext()
    )


@contextmanager
def exiting_if_stuck() -> Iterator[None]:
    """For code that swallows its timeout. The process ends, with a traceback of where it was."""
    if (seconds := limit()[0]) > 0:
        faulthandler.dump_traceback_later(2 * seconds + _GRACE_SECONDS, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _failure(doing: str, error: BaseException) -> Failure:
    log.error("%s failed.", doing, exc_info=error)
    message = f"{doing} raised {type(error).__name__}: {tracebacks.message(error, 200)}"
    return Failure(message, may_pass=not isinstance(error, _MISTAKES))


def load(source: str, watching: Watching = nullcontext) -> tuple[list[Hook], Failure | None]:
    """Returns the hooks of the source's plugins, and the failure if it does not import."""
    try:
        with _time_limit(), watching():
            found = plugins.current().of_source(source)
            return [hook for each in found for hook in listeners.hooks_of(each) if hook.is_called], None
    except (Exception, SystemExit, ListenerTimeout) as error:
        return [], _failure(f"Importing the listeners of {source}", error)


def call(hook: Hook, offered: Mapping[str, Any]) -> Failure | None:
    """The hook gets the arguments that it names. Returns its failure, if any."""
    if "session" in hook.parameters:
        # The fork server has this module, and a task without such a hook should not pay for sessions.
        from turnout.sdk.models.sessions import Session

        offered = {"session": Session, **offered}
    try:
        with open_sessions.committing(), _time_limit():
            callables.finish(hook.function(**{name: offered[name] for name in hook.parameters if name in offered}))
    except (Exception, SystemExit, ListenerTimeout) as error:
        return _failure(f"The hook {hook.name}", error)
    return None
