import shutil
from pathlib import Path

import pytest
from harness import PATIENCE_SECONDS
from playwright.sync_api import expect, sync_playwright
from served import Site

from turnout.web.pages import static_files

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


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


@pytest.fixture(scope="module")
def browser(chromium):
    if not static_files.idiomorph():
        pytest.skip("Turnout was built without idiomorph, since npm could not be reached.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def visitor(browser, site):
    """It fails the test on any error of a script, any breach of the policy, and any request to another host."""
    context = browser.new_context(base_url=site.address)
    page, problems = context.new_page(), []
    page.set_default_timeout(PATIENCE_SECONDS * 1000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(site.address) or problems.append(request.url))
    yield page
    context.close()
    assert problems == []


@pytest.fixture
def page(visitor, site):
    visitor.context.add_cookies([{"name": "turnout_login", "value": site.token("admin"), "url": site.address}])
    return visitor


@pytest.fixture
def refused_page(browser, site):
    """For forms that come back with an error, whose status Chromium reports in the console."""
    with browser.new_context(base_url=site.address) as context:
        context.add_cookies([{"name": "turnout_login", "value": site.token("admin"), "url": site.address}])
        yield context.new_page()
