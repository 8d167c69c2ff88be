"""Notifiers: callbacks with templated fields."""

import copy
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from turnout.sdk.definition.dag import DAG
from turnout.sdk.runtime.context import Context
from turnout.sdk.templates.template_fields import Renderer
from turnout.sdk.utils.logging_mixin import LoggingMixin

if TYPE_CHECKING:
    import jinja2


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
        self.render_template_fields(context)
        return self.notify(context)

    def get_template_env(self, dag: DAG | None = None) -> "jinja2.Environment":
        from turnout.sdk.templates import jinja

        return jinja.environment(dag, native=False)

    def render_template_fields(self, context: Context, jinja_env: "jinja2.Environment | None" = None) -> None:
        self._do_render_template_fields(self, self.template_fields, context, jinja_env, ())

    def _do_render_template_fields(
        self,
        parent: object,
        template_fields: Sequence[str],
        context: Context,
        jinja_env: "jinja2.Environment | None",
        seen_oids: Collection[int],
    ) -> None:
        renders_as = copy.copy(context["task"])
        renders_as.template_ext = self.template_ext
        Renderer(renders_as, context, jinja_env, seen_oids).render_fields(parent, template_fields)
