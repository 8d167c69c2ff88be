"""Aliases that files annotate their callbacks with."""

from collections.abc import Callable

from turnout.sdk.context import Context

Callback = Callable[[Context], None]
