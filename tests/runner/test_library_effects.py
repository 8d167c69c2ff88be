"""What a library changes outside its own modules is undone, and done again for whoever imports it."""

import importlib.metadata
import sys
from importlib.machinery import PathFinder

from turnout.runner.libraries.effects import Baseline


def test_packages_keep_their_metadata_after_a_library_has_disabled_pythons_finder(monkeypatch):
    """importlib_metadata does that, and a package may have a second copy of it."""
    monkeypatch.setattr(PathFinder, "find_distributions", vars(PathFinder)["find_distributions"])
    baseline = Baseline([sys.modules[PathFinder.__module__]])
    copies = []
    for _ in range(2):
        del PathFinder.find_distributions
        copies.append(baseline.reset([]))
        assert importlib.metadata.version("pytest")

    copies[0].apply()

    assert not hasattr(PathFinder, "find_distributions")
    assert copies[1].clash() is None
