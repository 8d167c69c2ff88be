"""Calling users' callbacks. One that fails is logged, and changes no state."""

import logging

from turnout.sdk import arguments, callables
from turnout.sdk.base_operator import Callbacks
from turnout.sdk.context import Context

log = logging.getLogger("airflow.task")


def call(callbacks: Callbacks, context: Context) -> None:
    for callback in arguments.as_list(callbacks):
        try:
            callables.finish(callback(context))
        except (Exception, SystemExit):
            log.exception("The callback %s failed.", getattr(callback, "__name__", type(callback).__name__))
