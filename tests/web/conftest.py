import shutil
from pathlib import Path

import pytest
from served import Site


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `--dist=loadgroup`, one worker takes them all, and the site is set up once."""
    for item in items:
        if "site" in item.fixturenames and item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.xdist_group("site"))


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Tests share it, so each makes the runs that it looks at."""
    served = Site(tmp_path_factory.mktemp("site"))
    try:
        yield served.serve()
    finally:
        served.close()


@pytest.fixture(scope="session")
def chromium():
    if not (path := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)):
        pytest.skip("Chromium is not installed. Run .ci/install-browser.")
    return path
