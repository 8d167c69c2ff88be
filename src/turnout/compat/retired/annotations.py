"""Aliases that files annotate their callbacks with."""

from collections.abc import Callable

from turnout.sdk.runtime.context import Context

Callback = Callable[[Context], None]
