"""What is stored of a try's templates: its rendered fields and the name of its map index, masked and cut short."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec

from turnout import settings
from turnout.sdk.runtime import xcom_pulls
from turnout.sdk.runtime.xcom_pulls import MappedResults
from turnout.sdk.task_instance import TaskInstance
from turnout.secrets import masked_values
from turnout.secrets.redaction import redact

# This is Airflow's limit.
_LONGEST_NAME = 250
# Text is masked before it is cut to the limit. This much more is kept until then, so that no secret is cut in two.
_MARGIN = 2**16
_DEEPEST = 32
_TRUNCATED = "Truncated. You can change this behaviour in [core]max_templated_field_length. "


@cache
def _longest_field() -> int:
    return max(0, settings.integer("core", "max_templated_field_length"))


class Rendered:
    """The fields are copied when they are rendered, and masked at the try's end, when more secrets may be known."""

    def __init__(self) -> None:
        self._fields: dict[str, object] = {}
        # Those of the XComs that went into text, where there are no names to tell them by.
        self._secrets: list[str] = []
        self._name: str | None = None
        self._has_text = False

    def render_fields(self, ti: TaskInstance) -> None:
        pulled = xcom_pulls.record_from_now()
        try:
            ti.task.render_template_fields(ti.context)
        finally:
            xcom_pulls.stop_recording()
        copied = self.copy_fields(ti)
        for key, value in pulled:
            if id(value) not in copied or masked_values.is_secret(key):
                self._secrets += (text for _, text in masked_values.secrets_in(value, key))

    def copy_fields(self, ti: TaskInstance) -> set[int]:
        """Returns the ids of the values that it has copied, with all that they hold."""
        copier = _Copier()
        for field in ti.task.template_fields:
            copier.room = _longest_field()
            self._fields[field] = copier.plain(getattr(ti.task, field, None))
        self._has_text = copier.has_text
        return copier.seen

    def render_name(self, ti: TaskInstance) -> str | None:
        if ti.is_mapped and (template := ti.task.map_index_template):
            self._name = str(ti.task.render_template(template, ti.context))
        return self._name

    @property
    def fields(self) -> str | None:
        if not self._fields:
            return None
        masked = masked_values.hidden(self._fields, also=self._secrets) if self._has_text else dict(self._fields)
        limit = _longest_field()
        for field, value in masked.items():
            if len(text := str(value)) > limit:
                masked[field] = f"{_TRUNCATED}{text[: max(0, limit - len(_TRUNCATED) - 3)]}..."
        return msgspec.json.encode(masked).decode()

    @property
    def name(self) -> str | None:
        if not self._name:
            return None
        return _storable(masked_values.hidden(self._name, also=self._secrets)[:_LONGEST_NAME])


class _Copier:
    """Converts values to plain JSON. It stops once `room` is used up, so a large value costs no more than a small."""

    def __init__(self) -> None:
        self.room = 0
        # Only text can be a secret, and masking is most of the cost for a small task.
        self.has_text = False
        self.seen: set[int] = set()

    def plain(self, value: Any, depth: int = 0) -> object:
        self.seen.add(id(value))
        self.room -= 1
        kind = type(value)
        if value is None or kind is bool or (kind is int and value.bit_length() < 64):
            return value
        if kind is float and math.isfinite(value):
            return value
        if depth < _DEEPEST and isinstance(value, list | tuple | set | frozenset):
            items = []
            for item in value:
                if self.room < 0:
                    break
                items.append(self.plain(item, depth + 1))
            return items
        if depth < _DEEPEST and isinstance(value, dict):
            return self._plain_mapping(value, depth)
        text = _storable(_text_of(value)[: _longest_field() + _MARGIN])
        if not isinstance(value, str):
            # The names of an object's fields are only in its text.
            text = redact(text)
        self.room -= len(text)
        self.has_text = True
        return text

    def _plain_mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, object]:
        pairs = {}
        for key, item in value.items():
            if self.room < 0:
                break
            # Only values are masked later.
            pairs[masked_values.hidden(_storable(_text_of(key)))] = self.plain(item, depth + 1)
        return pairs


def _text_of(value: object) -> str:
    if isinstance(value, MappedResults):
        # Its text would need every value to be pulled.
        return f"<the outputs of {len(value)} mapped tasks>"
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__qualname__}>"


def _storable(text: str) -> str:
    """PostgreSQL stores no NUL, and UTF-8 has no lone surrogate."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")
