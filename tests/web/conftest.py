import shutil

import pytest
from served import Site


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
