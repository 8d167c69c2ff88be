"""Small things that providers import from Airflow, and DAG files seldom do."""

import contextlib
import functools
import getpass
import hashlib
import importlib
import inspect
import os
import pkgutil
import random
import re
import signal
import string
import subprocess
import time
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from types import ModuleType
from typing import Any

from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.exceptions import AirflowTaskTimeout
from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context
from turnout.sdk.states import NOTSET, ArgNotSet
from turnout.sdk.subprocesses import SubprocessHook

# A decorator passes this for an argument that its function will supply at run time.
SET_DURING_EXECUTION = NOTSET
# Some transfers refuse to put more than this in an XCom. Turnout's own limit is [turnout] max_xcom_bytes.
MAX_XCOM_SIZE = 49344

getuser = getpass.getuser
is_async_callable = inspect.iscoroutinefunction
md5 = functools.partial(hashlib.md5, usedforsecurity=False)


class _ImportedOnUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


SERIALIZERS = {name: _ImportedOnUse(name) for name in ("pickle", "dill", "cloudpickle")}


class BaseAsyncOperator(BaseOperator):
    """Subclasses implement aexecute()."""

    is_async = True

    async def aexecute(self, context: Context) -> Any:
        raise NotImplementedError(f"{self.task_type} has no aexecute method.")

    def execute(self, context: Context) -> Any:
        return callables.finish(self.aexecute(context))


def configure_orm(*_: Any, **__: Any) -> None:
    """Providers call this after a fork, for connections of their own. A session here holds none."""


def is_arg_set(value: object) -> bool:
    return not isinstance(value, ArgNotSet)


def context_merge(context: MutableMapping[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def iter_namespace(package: ModuleType) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.iter_modules(package.__path__, f"{package.__name__}.")


def qualname(value: Any) -> str:
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}.{named.__qualname__}"


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(random.choices(choices, k=length))


def convert_camel_to_snake(name: str) -> str:
    return re.sub(r"(?<=[^A-Z])(?=[A-Z])", "_", name).lower()


def prune_dict(val: Any, mode: str = "strict") -> Any:
    """Removes None at any depth or, in the mode "truthy", every false value."""
    if mode not in ("strict", "truthy"):
        raise ValueError(f'The mode must be "strict" or "truthy", but is {mode!r}.')

    def is_kept(item: object) -> bool:
        return item is not None if mode == "strict" else bool(item)

    if isinstance(val, dict):
        return {key: pruned for key, item in val.items() if is_kept(pruned := prune_dict(item, mode))}
    if isinstance(val, list):
        return [pruned for item in val if is_kept(pruned := prune_dict(item, mode))]
    return val


def execute_in_subprocess(cmd: Sequence[str], cwd: str | None = None, env: Mapping[str, str] | None = None) -> None:
    if exit_code := SubprocessHook().run_command(cmd, env, cwd=cwd or os.getcwd()).exit_code:
        raise subprocess.CalledProcessError(exit_code, cmd)


@contextlib.contextmanager
def patch_environ(new_env_variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in new_env_variables}
    os.environ.update(new_env_variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def timeout(seconds: float = 1, error_message: str = "Timeout") -> Iterator[None]:
    """A process has one timer, which the task's execution_timeout may be using, so the earlier limit applies."""
    outer_seconds, began = signal.getitimer(signal.ITIMER_REAL)[0], time.monotonic()
    if not seconds or 0 < outer_seconds <= seconds:
        yield
        return

    def on_alarm(*_: object) -> None:
        raise AirflowTaskTimeout(error_message)

    outer_handler = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer_handler)
        if outer_seconds:
            signal.setitimer(signal.ITIMER_REAL, max(began + outer_seconds - time.monotonic(), 1e-6))
