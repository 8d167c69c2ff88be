import importlib

import pytest

from turnout.compat.paths.standard import ROWS


@pytest.mark.parametrize(("paths", "module", "names"), ROWS, ids=[paths.split()[-1] for paths, *_ in ROWS])
def test_every_path_gives_our_class(paths, module, names):
    importlib.import_module("airflow")
    for path in paths.split():
        theirs = importlib.import_module("airflow." + path.replace("standard.", "providers.standard."))
        ours = importlib.import_module(f"turnout.sdk.{module}")
        assert [getattr(theirs, name) for name in names.split()] == [getattr(ours, name) for name in names.split()]
