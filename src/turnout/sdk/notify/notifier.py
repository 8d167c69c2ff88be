"""Notifiers: callbacks with templated fields."""

import copy
from collections.abc import Collection, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from turnout.sdk.definition.base_operator import BaseOperator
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

    def __init__(self, context: Mapping[str, Any] | None = None) -> None:
        self.context = context or Context()

    def notify(self, context: Context) -> Any:
        return self.async_notify(context)

    async def async_notify(self, context: Context) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no notify method.")

    def __call__(self, context: Mapping[str, Any]) -> Any:
        return self.notify(self._rendered_with(context))

    def __await__(self) -> Generator[Any, None, None]:
        return self.async_notify(self._rendered_with(self.context)).__await__()

    def _rendered_with(self, given: Mapping[str, Any]) -> Context:
        context = given.copy() if isinstance(given, Context) else Context(given)
        # A field may refer to the notifier's other fields.
        context.update({field: getattr(self, field) for field in self.template_fields})
        self.render_template_fields(context)
        return context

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
        if "task" in context:
            renders_as = copy.copy(context["task"])
        else:
            # The context of a deadline has no task.
            renders_as = BaseOperator(task_id="notifier")
            jinja_env = jinja_env or self.get_template_env(context.get("dag"))
        renders_as.template_ext = self.template_ext
        Renderer(renders_as, context, jinja_env, seen_oids).render_fields(parent, template_fields)
