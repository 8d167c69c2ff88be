"""Asks a task's extra links for their addresses and stores those, so that the web server need run no user code."""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from turnout import extensions
from turnout.core import values
from turnout.core.task_links import EVERY_OPERATOR, EXTRA_LINKS_KEY, LinkPlugins
from turnout.core.task_requests import PushXCom
from turnout.runner import alarm
from turnout.sdk.extensions import plugins
from turnout.sdk.runtime import client
from turnout.sdk.task_instance import TaskInstance
from turnout.secrets.masking import masked

log = logging.getLogger("airflow.task")

_MOST_SECONDS = 10
_LONGEST_NAME, _LONGEST_ADDRESS = 200, 8000


class LinkTimeout(BaseException):
    """It is a BaseException, so that a link's own retry loop does not swallow it."""


def of_task(ti: TaskInstance, known: LinkPlugins | None) -> dict[str, Any]:
    """By their names. A plugin's link for the operator replaces the operator's own, which replaces a global one."""
    kind = type(ti.task)
    for_all, own, for_kind = list[Any](), list[Any](), list[Any]()
    if known is None:
        sources = [*extensions.files_that_mention(extensions.LINKS), *plugins.entry_point_sources()]
    else:
        sources = [*known.get(EVERY_OPERATOR, ()), *known.get(kind.__name__, ())]
    for source in dict.fromkeys(sources):
        # The survey of the plugins reports one that does not import, and most have no links.
        with _harmless(f"Importing the links of {source}", logging.DEBUG if known is None else logging.WARNING):
            for plugin in plugins.current().of_source(source):
                for_all += plugin.global_operator_extra_links
                for_kind += (link for link in plugin.operator_extra_links if kind in link.operators)
    with _harmless("Listing the operator's extra links"):
        own += ti.task.operator_extra_links
    found = {}
    for link in (*for_all, *own, *for_kind):
        with _harmless(f"Naming the extra link {type(link).__name__}"):
            found[_plain(link.name)[:_LONGEST_NAME]] = link
    return found


def store(ti: TaskInstance, links: dict[str, Any], xcoms: dict[str, str]) -> None:
    """`xcoms` are those that go with the try's result. They are pushed first, since a link may pull them."""
    with _harmless("Storing the XComs for the extra links", is_timed=False):
        for key in list(xcoms):
            client.send(PushXCom(ti.record.key, key, xcoms[key]))
            del xcoms[key]
    addresses: dict[str, str | None] = dict.fromkeys(links)
    for name, link in links.items():
        with _harmless(f"The extra link {name!r}"):
            address = _plain(_address(ti, link) or "")
            addresses[name] = address if 0 < len(address) <= _LONGEST_ADDRESS else None
    with _harmless("Storing the extra links", is_timed=False):
        # It bypasses an XCom backend, which the server cannot read.
        client.send(PushXCom(ti.record.key, EXTRA_LINKS_KEY, values.from_plain(addresses)))


def _address(ti: TaskInstance, link: Any) -> object:
    if "ti_key" in inspect.signature(link.get_link).parameters:
        return link.get_link(ti.task, ti_key=ti.key)
    # Airflow 2 still calls links that were written before it had `ti_key`.
    return link.get_link(ti.task, ti.logical_date)


def _plain(value: object) -> str:
    return masked(str(value)).encode(errors="replace").decode()


@contextmanager
def _harmless(what: str, level: int = logging.WARNING, *, is_timed: bool = True) -> Iterator[None]:
    too_slow = LinkTimeout(f"It was stopped after {_MOST_SECONDS} s.")
    try:
        with alarm.raising_after(_MOST_SECONDS, too_slow, allows_for_load=True) if is_timed else nullcontext():
            yield
    except BaseException as error:
        log.log(level, "%s failed, which does not affect the task.", what, exc_info=error)
