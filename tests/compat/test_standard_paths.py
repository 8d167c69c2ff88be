import importlib

import pytest

from turnout.compat.paths.standard import ROWS


@pytest.mark.parametrize(("paths", "contents"), ROWS, ids=[paths.split()[-1] for paths, _ in ROWS])
def test_every_path_gives_our_class(paths, contents):
    importlib.import_module("airflow")
    for path in paths.split():
        theirs = importlib.import_module("airflow." + path.replace("standard.", "providers.standard."))
        for module, names in contents.items():
            ours = importlib.import_module(f"turnout.sdk.{module}")
            assert [getattr(theirs, name) for name in names.split()] == [getattr(ours, name) for name in names.split()]
