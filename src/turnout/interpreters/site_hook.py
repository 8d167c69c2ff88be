"""The text of the sitecustomize module in a runtime folder, which ends with a call of `start`.

Every Python that a task starts imports it, whatever its environment and version, so it keeps to Python 2.7's syntax.
"""

import os
import sys


def start(folder, prefix, version, bytecode, untouched):
    # type: (str, str, tuple[int, int], str, tuple[str, ...]) -> None
    sys.path[:] = [entry for entry in sys.path if entry != os.path.join(folder, "site")]
    if getattr(sys, "pycache_prefix", None) == bytecode:
        sys.pycache_prefix = None
        _keep_bytecode_out_of(untouched, bytecode)
    if sys.version_info[:2] == version and os.path.realpath(sys.prefix) == os.path.realpath(prefix):
        sys.path.insert(0, os.path.join(folder, "first"))
        sys.path.append(os.path.join(folder, "site-packages"))
    _import_hidden_module()


def _keep_bytecode_out_of(folders, bytecode):
    # type: (tuple[str, ...], str) -> None
    """Unlike sys.pycache_prefix, this uses the bytecode that is there. Compiling it again could take a minute."""
    from importlib.machinery import SourceFileLoader

    inside = folders + tuple(os.path.join(os.path.realpath(each), "") for each in folders)
    read, write = SourceFileLoader.get_data, SourceFileLoader.set_data

    def get_data(self, path):
        # type: (SourceFileLoader, str) -> bytes
        _redirect_pytest(inside, bytecode)
        is_ours = str(path).endswith(".pyc") and str(path).startswith(inside) and os.path.exists(bytecode + str(path))
        return read(self, bytecode + str(path) if is_ours else path)

    def set_data(self, path, *arguments, **options):  # type: ignore[no-untyped-def]
        write(self, bytecode + str(path) if str(path).startswith(inside) else path, *arguments, **options)

    SourceFileLoader.get_data, SourceFileLoader.set_data = get_data, set_data  # type: ignore[assignment, method-assign]


def _redirect_pytest(folders, bytecode):
    # type: (tuple[str, ...], str) -> None
    """pytest writes the bytecode of its plugins itself. It imports more of its own modules before any of those."""
    rewrite = sys.modules.get("_pytest.assertion.rewrite")
    usual = getattr(rewrite, "get_cache_dir", None)
    if usual and usual.__name__ == "get_cache_dir":
        vars(rewrite)["get_cache_dir"] = lambda path: usual(
            type(path)(bytecode + str(path)) if str(path).startswith(folders) else path
        )


def _import_hidden_module():
    # type: () -> None
    """The environment may have a sitecustomize of its own."""
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)
