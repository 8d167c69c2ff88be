"""Tasks that call a function in a virtual environment made for it."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from turnout.sdk.exceptions import AirflowFailException
from turnout.sdk.interpreters.virtualenv import Virtualenv
from turnout.sdk.operators.external_python import OtherPythonOperator
from turnout.sdk.operators.python import BranchPythonOperator, PythonOperator
from turnout.sdk.runtime.variable import Variable
from turnout.sdk.templates.template_fields import Resolvable

# Changing either of these Variables, Airflow 2's or Airflow 3's, invalidates every cached environment.
_CACHE_KEYS = ("PythonVirtualenvOperator.cache_key", "python_virtualenv_operator_cache_key")


class PythonVirtualenvOperator(OtherPythonOperator):
    """Each try builds its own environment, unless `venv_cache_path` names a folder to keep them in.

    A requirement that ends in .txt is the name of a template file that lists requirements.
    """

    template_fields: Sequence[str] = ("requirements", "index_urls", "venv_cache_path", *PythonOperator.template_fields)
    template_ext: Sequence[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: Iterable[str] | str | None = None,
        python_version: str | float | None = None,
        system_site_packages: bool = True,
        pip_install_options: Iterable[str] | None = None,
        index_urls: Iterable[str] | str | None = None,
        index_urls_from_connection_ids: Iterable[str] | str | None = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.requirements = _listed(requirements)
        self.python_version = str(python_version) if python_version else None
        self.system_site_packages = system_site_packages
        self.pip_install_options = _listed(pip_install_options)
        self.index_urls = None if index_urls is None else _listed(index_urls)
        self.index_urls_from_connection_ids = index_urls_from_connection_ids
        self.venv_cache_path = venv_cache_path

    def _interpreter(self, serializer: str) -> contextlib.AbstractContextManager[Path]:
        if self.index_urls_from_connection_ids:
            # Ignoring the argument would install whatever a public index has under the same names.
            raise AirflowFailException("Turnout does not have index_urls_from_connection_ids. Use index_urls.")
        # A function may import the serializer that it was given, whether or not its arguments need it.
        needed = serializer if self.system_site_packages else self.serializer
        wanted = Virtualenv(
            requirements=sorted(_texts(self.requirements)) + ([] if needed == "pickle" else [needed]),
            python_version=self.python_version,
            system_site_packages=self.system_site_packages,
            pip_install_options=_texts(self.pip_install_options),
            index_urls=None if self.index_urls is None else _texts(self.index_urls),
        )
        if not self.venv_cache_path:
            return wanted.temporary(self.subprocess_hook)
        cache = Path(self.venv_cache_path).expanduser().absolute()
        cache_key = [Variable.get(name, None) for name in _CACHE_KEYS]
        return contextlib.nullcontext(wanted.cached(cache, cache_key, self.subprocess_hook))


class BranchPythonVirtualenvOperator(PythonVirtualenvOperator, BranchPythonOperator):
    """The function returns the ids to follow."""


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str | os.PathLike | Resolvable):
        return [value]
    return list(value or ())


def _texts(rendered: list[Any]) -> list[str]:
    """An entry that came from another task, or from a native template, may itself be a list."""
    return [str(each) for entry in rendered for each in (entry if isinstance(entry, list | tuple) else [entry])]
