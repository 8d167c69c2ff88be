"""How a provider keeps a name importable after moving it."""

import sys
import warnings
from collections.abc import Callable, Mapping
from types import ModuleType

from turnout.sdk.utils.helpers import import_string


class DeprecatedImportWarning(FutureWarning):
    pass


def add_deprecated_classes(
    module_imports: Mapping[str, Mapping[str, str]],
    package: str,
    override_deprecated_classes: Mapping[str, Mapping[str, str]] | None = None,
    extra_message: str | None = None,
    message: str | None = None,
) -> None:
    """Maps the package, or each module that it once had, to its old names with their new paths, or `*` to a module."""
    for key, moved in module_imports.items():
        module = key if key == package else f"{package}.{key}"
        advised = (override_deprecated_classes or {}).get(key, {})
        words = message or f"{{module}}.{{name}} is deprecated. Use {{target}}. {extra_message or ''}".strip()
        vars(sys.modules.setdefault(module, ModuleType(module)))["__getattr__"] = _finder(module, moved, advised, words)


def _finder(module: str, moved: Mapping[str, str], advised: Mapping[str, str], words: str) -> Callable[[str], object]:
    def find(name: str) -> object:
        if name not in moved and ("*" not in moved or name.startswith("__")):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        target = moved.get(name) or f"{moved['*']}.{name}"
        warning = words.format(module=module, name=name, target=advised.get(name, target))
        warnings.warn(warning, DeprecatedImportWarning, stacklevel=2)
        return import_string(target)

    return find
