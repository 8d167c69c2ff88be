"""Turnout runs Apache Airflow DAG files unmodified. These are the names for writing a DAG without `airflow`.

They load on first use, so that the commands and the scheduler do not pay for them.
"""

from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from turnout.sdk.public import *  # noqa: F403
else:

    def __getattr__(name):
        import importlib.util

        # `from turnout import settings` asks here before it imports the submodule.
        if name == "__all__" or not (name.startswith("_") or importlib.util.find_spec(f"{__name__}.{name}")):
            sdk = importlib.import_module("turnout.sdk.public")
            public = {key: value for key, value in vars(sdk).items() if key[0] != "_"}
            if name == "__all__" or name in public:
                return public.get(name, list(public))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
