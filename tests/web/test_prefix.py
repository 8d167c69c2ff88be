"""A server under the path of `[api] base_url`. `test_firefox` puts a real proxy before one."""

import html
import re
from pathlib import Path
from urllib.parse import parse_qsl, urljoin, urlsplit

import httpx
import pytest
from served import address_of

from turnout.core.errors import UserError
from turnout.web import app, base_url, pages

PREFIX = "/team/airflow"
ADDRESS = re.compile(r'\s(?:href|src|action|formaction|data-events|data-login|name="next" value)="([^"]*)"')
# No link leads to these.
UNLINKED = "/home /log?dag_id=etl /dags/etl/grid /variable/list/ /no/such/page /dags/idle/unpause /dags/daily/next-run"


@pytest.fixture(scope="module")
def server(site):
    """A second server on the site's home, so it has all that other tests have made."""
    site.env["AIRFLOW__API__BASE_URL"] = f"https://example.com{PREFIX}/"
    try:
        process = site.start("api-server", "--port", 0)
    finally:
        del site.env["AIRFLOW__API__BASE_URL"]
    address = address_of(process)
    assert address.endswith(PREFIX)
    with httpx.Client(base_url=address.removesuffix(PREFIX), timeout=60, trust_env=False) as http:
        yield http
    process.terminate()


def kind_of(address):
    """Addresses of one kind give the same page for other names."""
    parts = urlsplit(address)
    path = re.sub(r"/(dags|runs|tasks|assets|backfills)/(?!revise)[^/]+", r"/\1/*", parts.path)
    return path, dict(parse_qsl(parts.query)).get("tab"), bool(parts.query)


def test_no_page_has_an_address_without_the_prefix(site, server):
    headers = {"Authorization": f"Bearer {site.token('admin')}"}
    site.finished("etl"), site.finished("hidden")
    waiting, seen, escaped = [f"{PREFIX}{each}" for each in ("/", *UNLINKED.split())], set(), set()
    while waiting:
        if kind_of(address := waiting.pop()) in seen or "/events" in address:
            continue
        seen.add(kind_of(address))
        reply = server.get(address, headers=headers)
        assert reply.status_code < 500, address
        for found in [*map(html.unescape, ADDRESS.findall(reply.text)), *reply.headers.get_list("location")]:
            if (whole := urljoin(address, found)).startswith(f"{PREFIX}/") and whole.count(PREFIX + "/") == 1:
                waiting.append(whole)
            elif whole.startswith("/"):
                escaped.add((address, found))
    assert escaped == set()
    assert (f"{PREFIX}/dags/*/runs/*/tasks/*", "xcoms", True) in seen


def test_no_template_or_script_spells_out_an_address():
    """This covers the pages and states that the crawl does not reach."""
    web = Path(pages.__file__).parents[1]
    spelled = re.compile(r"""(href|src|action)=["']/|(fetch|EventSource|assign|url)\(["'`]?/""")
    files = [*web.glob("templates/**/*.html"), *web.glob("static/*"), *web.glob("pages/**/*.py")]
    assert [(file.name, found[0]) for file in files if (found := spelled.search(file.read_text()))] == []


@pytest.mark.parametrize("sent", [PREFIX, ""], ids=["kept", "stripped"])
def test_logging_in_and_the_api(site, server, sent):
    login = server.get(f"{sent}/dags?q=a").headers["location"]
    assert login == f"{PREFIX}/login?next=%2Fteam%2Fairflow%2Fdags%3Fq%3Da"
    form = {"username": "admin", "password": site.passwords["admin"]}
    reply = server.post(f"{sent}/login", data=form | {"next": f"{PREFIX}/dags?q=a"}, headers={"Host": "example.com"})
    assert reply.headers["location"] == f"{PREFIX}/dags?q=a"
    assert {f"Path={PREFIX}", "Secure"} <= set(reply.headers["set-cookie"].split("; "))
    headers = {"Authorization": f"Bearer {reply.cookies['turnout_login']}"}
    server.cookies.clear()
    with_that_of_the_root = {"Cookie": f"turnout_login={reply.cookies['turnout_login']}; turnout_login=stale"}
    assert server.get(f"{sent}/dags", headers=with_that_of_the_root).status_code == 200
    for elsewhere in (f"{PREFIX}/../../other", f"{PREFIX}/%2e%2E\\other", "//example.org"):
        assert f'name="next" value="{PREFIX}/"' in server.get(f"{sent}/login", params={"next": elsewhere}).text

    assert server.get(sent or "/", headers=headers).status_code == 200
    assert server.get(f"{sent}/openapi.json", headers=headers).json()["servers"] == [{"url": PREFIX}]
    assert server.get(f"{sent}/api/v1/pools", auth=tuple(form.values())).status_code == 200
    assert server.get(f"{sent}/api/v2/pools").status_code == 401
    assert f"Path={PREFIX};" in server.post(f"{sent}/logout", headers=headers).headers["set-cookie"]


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("https://example.com/dags/a", "begins with /dags"),
        ("example.com/api", "begins with /api"),
        ("/a b", "must be like"),
    ],
)
def test_a_path_that_cannot_work_is_refused(monkeypatch, url, problem):
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", url)
    monkeypatch.setattr(base_url, "_parts", base_url._parts.__wrapped__)
    with pytest.raises(UserError, match=problem):
        app.create(None)
