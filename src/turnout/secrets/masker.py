"""Airflow's SecretsMasker, which the OpenLineage provider extends to mask the objects in its events."""

from typing import Any

from turnout.secrets.masking import mask_secret
from turnout.secrets.names import is_sensitive
from turnout.secrets.redaction import redact, redacted


class SecretsMasker:
    """Every instance masks all the secrets that this process has seen, so there are no patterns to copy."""

    patterns = replacer = None
    add_mask = staticmethod(mask_secret)
    should_hide_value_for_key = staticmethod(is_sensitive)

    def redact(self, item: Any, name: str | None = None, max_depth: int | None = None) -> Any:
        return self._redact(item, name, 0, max_depth or 5)

    def _redact(self, item: Any, name: str | None, depth: int, max_depth: int, **_: Any) -> Any:
        if depth > max_depth or is_sensitive(name):
            return redact(item, name)
        if isinstance(item, dict):
            return {key: self._redact(value, key, depth + 1, max_depth) for key, value in item.items()}
        if isinstance(item, list | tuple | set):
            items = [self._redact(value, None, depth + 1, max_depth) for value in item]
            return items if isinstance(item, list) else tuple(items)
        return redact(item)

    def _redact_all(self, item: Any, *_: Any, **__: Any) -> Any:
        return redacted(item, is_secret=True)
