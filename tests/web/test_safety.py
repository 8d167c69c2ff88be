"""Who may do what, and what is refused of anyone."""

import re
import time

import jwt
import pytest
from served import PASSWORD

from turnout.secrets import masked_values
from turnout.web.auth.throttle import WINDOW_SECONDS, Throttle

ROLES = ["Viewer", "User", "Op", "admin"]
OPEN = {"/auth/token", "/api/v2/monitor/health", "/api/v2/version", "/login", "/static/{name}"}
OPEN |= {"/health", "/api/v1/health", "/api/v1/version", "/login/oidc", "/login/oidc/callback"}
# These take a POST, but change nothing that is shared.
HARMLESS = ("/simulate", "/taskInstances/list", "/dagRuns/list", "/logout", "/tokens")


@pytest.fixture(scope="module")
def routes():
    from turnout.web import api, api_v1, pages

    routers = [*api.PRIVATE, *api.PUBLIC, *api_v1.PRIVATE, *api_v1.PUBLIC, *pages.PRIVATE, *pages.PUBLIC]
    found = [(method, route.path) for router in routers for route in router.routes for method in route.methods]
    return [(method, path) for method, path in [*found, ("GET", "/openapi.json")] if path not in OPEN]


def least_role(method, path):
    if path == "/activity" or "/eventLogs" in path:
        return "admin"
    if re.search("/(variables|connections)", path) or ("/pools" in path and method != "GET"):
        return "Op"
    is_change = method != "GET" and not path.endswith(HARMLESS)
    return "User" if is_change or path.endswith(("}/trigger", "/revise", "/unpause", "/backfills/new")) else "Viewer"


def status(client, method, path):
    with client.stream(method, re.sub(r"{.*?}", "0", path)) as reply:
        return reply.status_code, reply.headers.get("location", "").partition("?")[0]


def logged_in(site, name="admin"):
    browser = site.client()
    reply = browser.post("/login", data={"username": name, "password": site.passwords[name]})
    assert (reply.status_code, reply.headers["location"]) == (303, "/")
    return browser


def test_every_route_needs_a_login(site, routes):
    nobody = site.client()
    assert len(routes) > 80
    assert [route for route in routes if status(nobody, *route) not in [(401, ""), (303, "/login")]] == []


@pytest.mark.parametrize("role", ROLES)
def test_every_route_refuses_exactly_the_roles_below_its_own(site, routes, role):
    client, tried = site.client(role), [route for route in routes if route[1] != "/logout"]
    refused = {route for route in tried if status(client, *route)[0] == 403}
    assert refused == {route for route in tried if ROLES.index(role) < ROLES.index(least_role(*route))}


def test_a_viewer_cannot_have_templates_rendered(site):
    path = f"/dags/hidden/runs/{site.finished('hidden')}/tasks/after?tab=fields"
    assert ["Rendered just now" in site.client(role).get(path).text for role in ("Viewer", "User")] == [False, True]


def test_only_our_own_unexpired_tokens_hold(site):
    def status_with(token):
        return site.client().get("/api/v2/dags", headers={"Authorization": f"Bearer {token}"}).status_code

    claims = jwt.decode(site.token("admin"), options={"verify_signature": False})
    key = site.home / "jwt.key"
    assert key.stat().st_mode & 0o077 == 0
    assert status_with(jwt.encode(claims, key.read_text().strip())) == 200
    assert status_with(jwt.encode(claims | {"exp": int(time.time()) - 1}, key.read_text().strip())) == 401
    others = ["words", jwt.encode(claims, "another" * 8), jwt.encode(claims, None, "none")]
    assert list(map(status_with, others)) == [403] * 3


def test_a_login_ends_with_logging_out_a_new_password_or_its_user(site):
    def holds(token):
        return site.client().get("/api/v2/dags", headers={"Authorization": f"Bearer {token}"}).status_code == 200

    site.add_user("passing", "Viewer")
    browser, token = logged_in(site, "passing"), site.new_token("passing")
    cookie = browser.cookies["turnout_login"]
    assert holds(cookie)
    browser.post("/logout", headers={"Origin": site.address})
    assert (holds(cookie), holds(token)) == (False, True)
    site("users", "reset-password", "-u", "passing", "-p", PASSWORD)
    assert not holds(token)
    token = site.new_token("passing")
    site("users", "delete", "-u", "passing")
    assert not holds(token)


def test_guessing_is_stopped_even_when_it_then_guesses_right(site):
    site.add_user("guessed", "Viewer")

    def attempt(password):
        return site.client().post("/auth/token", json={"username": "guessed", "password": password})

    assert [attempt("wrong").status_code for _ in range(5)] == [401] * 5
    assert (attempt(PASSWORD).status_code, int(attempt(PASSWORD).headers["retry-after"]) > 0) == (429, True)
    assert site.client().post("/login", data={"username": "guessed", "password": PASSWORD}).status_code == 429
    for path in ("/metrics", "/api/v1/dags"):
        assert site.client().get(path, auth=("guessed", PASSWORD)).status_code == 429
    site("users", "reset-password", "-u", "guessed", "-p", "a new one")
    assert attempt("a new one").is_success


def test_a_new_role_holds_at_once_for_a_login_that_is_open(site):
    site.add_user("promoted", "Viewer")
    browser = logged_in(site, "promoted")
    assert browser.get("/variables").status_code == 403
    site("users", "set-role", "-u", "promoted", "-r", "Op")
    assert browser.get("/variables").status_code == 200


def test_the_throttle_counts_by_address_and_by_name_and_forgets():
    throttle = Throttle()
    for number in range(100):
        throttle.note_failure(f"address {number}", "ann", now=0)
        throttle.note_failure("spraying", f"name {number}", now=0)
    assert throttle.seconds_to_wait("new", "ann", now=1) == throttle.seconds_to_wait("spraying", "new", now=1) > 0
    assert throttle.seconds_to_wait("new", "new", now=1) == 0
    assert throttle.seconds_to_wait("spraying", "ann", now=WINDOW_SECONDS) == 0


def test_a_cookie_changes_nothing_from_another_site(site):
    browser = logged_in(site)

    def post(**headers):
        return browser.post("/dags/idle/pause", data={"paused": "true"}, headers=headers).status_code

    assert post(Origin=site.address) == post(**{"Sec-Fetch-Site": "same-origin"}) == 303
    assert post() == post(Origin="null") == post(Origin="http://127.0.0.1:1") == 403
    assert post(**{"Sec-Fetch-Site": "same-site", "Origin": site.address}) == 403
    assert site.client().post("/login", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert {"HttpOnly", "SameSite"} <= set(next(iter(browser.cookies.jar))._rest)


@pytest.mark.parametrize("elsewhere", ["//elsewhere.invalid", "/\\elsewhere.invalid", "/\t/elsewhere.invalid", "x:y"])
def test_a_form_leads_only_within_the_site(site, elsewhere):
    assert site.http.post("/dags/idle/pause", data={"paused": "true", "next": elsewhere}).headers["location"] == "/"


def test_a_large_request_is_refused_whether_or_not_it_says_its_length(site):
    large = b" " * (2**20 + 1)
    assert [site.client().post("/auth/token", content=body).status_code for body in (large, iter([large]))] == [413] * 2


@pytest.mark.parametrize("conf", ['"\\u0000"', '"\\ud800"', "NaN", "1e999", "[" * 100 + "]" * 100])
def test_a_conf_that_could_not_be_shown_again_is_refused(site, conf):
    body = f'{{"logical_date": null, "conf": {{"password": "unechoed", "a": {conf}}}}}'
    reply = site.http.post("/api/v2/dags/idle/dagRuns", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, "unechoed" in reply.text) == (422, False)


@pytest.mark.parametrize("path", ["/", "/login", "/api/v2/dags", "/nothing", "/a%00"])
def test_every_reply_has_the_content_security_policy(site, path):
    policy = site.http.get(path).headers["content-security-policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


def test_names_of_secrets_are_known_however_they_are_spelled():
    names = ["PASSWORD", "dbpassword", "apiKey", "x-api-key", "secretkey", "tokens", "secret_id", "page_token_secret"]
    assert masked_values.hidden({name: ["text", 1] for name in names}) == {name: ["***", 1] for name in names}


def test_no_route_reads_outside_the_logs_folder(site):
    run_id = site.finished("hidden")
    log = site.home / f"logs/dag_id=hidden/run_id={run_id}/task_id=broken/try=1.log"
    log.unlink()
    log.symlink_to(site.home / "jwt.key")
    page = f"/dags/hidden/runs/{run_id}/tasks/broken"
    for path in (page, f"{page}/log", f"/api/v2/dags/hidden/dagRuns/{run_id}/taskInstances/broken/logs/1"):
        assert "outside the logs folder" in site.http.get(path).text
    assert site.http.get("/static/..%2Fapp.py").status_code == 404
