"""Notifiers: callbacks with templated fields."""

import copy
from collections.abc import Sequence
from typing import Any

from turnout.sdk.context import Context
from turnout.sdk.logging_mixin import LoggingMixin
from turnout.sdk.templating import Renderer


class BaseNotifier(LoggingMixin):
    """Subclasses implement notify(), or async_notify()."""

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()

    def __init__(self, context: Context | None = None) -> None:
        self.context = context or Context()

    def notify(self, context: Context) -> Any:
        return self.async_notify(context)

    async def async_notify(self, context: Context) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no notify method.")

    def __call__(self, context: Context) -> Any:
        # A field may refer to the notifier's other fields.
        context = context.copy()
        context.update({field: getattr(self, field) for field in self.template_fields})
        renders_as = copy.copy(context["task"])
        renders_as.template_ext = self.template_ext
        Renderer(renders_as, context).render_fields(self, self.template_fields)
        return self.notify(context)
