"""Single sign-on against a real provider, named tokens, and turning local users off. The server is in this process."""

import base64
import hashlib
import json
import re
import sys
import time
from contextlib import ExitStack, closing
from functools import partialmethod
from html import unescape
from unittest.mock import patch

import httpx
import jwt
import oidc_provider
import pytest
import requests
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import ec
from page_text import visible
from servers import free_port
from starlette.testclient import TestClient

from turnout import settings
from turnout.cli.commands.tokens import tokens as tokens_command
from turnout.core.errors import UserError
from turnout.operations.access import roles, single_sign_on
from turnout.operations.actor import Actor
from turnout.operations.admin import users as accounts
from turnout.store import users
from turnout.store.db.database import Database
from turnout.store.users import UserRecord
from turnout.web import app, auth
from turnout.web.app_state import AppState

pytestmark = pytest.mark.xdist_group("logins")

BASE_URL = "http://localhost:8080"
MAPPING = {"admins": "admin", "data": ["Viewer", "sales"], "old": "gone"}
ME = Actor.command_line()
DAY = 86400


@pytest.fixture(scope="module")
def provider():
    with oidc_provider.running() as running:
        yield running


@pytest.fixture
def db():
    with Database() as opened:
        roles.create(ME, opened, ["sales"])
        yield opened


@pytest.fixture
def serve(provider, monkeypatch, db):
    """Gives the browser of a new server with these settings."""
    usual = provider.settings_for(BASE_URL) | {"oidc_role_mapping": json.dumps(MAPPING)}
    with ExitStack() as stack:

        def serve(**settings):
            for key, value in (usual | settings).items():
                monkeypatch.setenv(f"AIRFLOW__TURNOUT__{key.upper()}", value)
            shared = stack.enter_context(closing(AppState()))
            return TestClient(app.create(shared), BASE_URL, follow_redirects=False)

        yield serve


def at_provider(browser, provider, then="/dags", changed=None, **form):
    """Returns the address that the provider sends the browser back to."""
    address = httpx.URL(browser.get("/login/oidc", params={"next": then}).headers["location"])
    return provider.http.post(address.copy_merge_params(changed or {}), data=form).headers["location"]


def sign_on(browser, provider, subject, then="/dags", **claims):
    provider.set_claims(subject, **claims)
    return browser.get(at_provider(browser, provider, then, sub=subject))


def roles_of(db):
    return {user.username: user.roles for user in users.everyone(db)}


def command(*arguments):
    return CliRunner().invoke(tokens_command, arguments, catch_exceptions=False).stdout.strip()


def token_from_page(browser, name, days=""):
    reply = browser.post("/tokens", data={"name": name, "days": days}, headers={"Origin": BASE_URL})
    return re.search(r'id="token">(\w+)<', reply.text)[1]


def with_token(browser, token, method="GET", path="/api/v2/pools", **options):
    return browser.request(method, path, headers={"Authorization": f"Bearer {token}"}, **options)


def later(days):
    return patch("turnout.operations.access.tokens.time", time=lambda: time.time() + days * DAY)


def test_roles_follow_the_claim_at_each_login_and_a_name_is_never_taken_over(serve, provider, db):
    browser = serve(oidc_roles_claim="realm_access.roles")

    def log_in(subject, name, *groups, then="/dags"):
        return sign_on(browser, provider, subject, then, preferred_username=name, realm_access={"roles": groups})

    assert log_in("1", "ann", "admins", "other", then="/pools?q=a").headers["location"] == "/pools?q=a"
    assert browser.get("/activity").status_code == 200
    assert log_in("1", "renamed", "data", "old", then="//example.org").headers["location"] == "/"
    assert roles_of(db) == {"ann": ("Viewer", "sales")}
    assert browser.get("/activity").status_code == 403
    with pytest.raises(UserError, match="cannot have a password"):
        accounts.set_password(ME, db, "ann", "secret")
    assert accounts.authenticate(db, "ann", users.get(db, "ann").password_hash) is None

    accounts.create(ME, db, "local", "secret", "Op")
    for name in ("ann", "local"):
        reply = log_in("2", name, "admins")
        assert (reply.status_code, "belongs to another user" in reply.text) == (403, True)
    assert "have no role in Turnout. Your claim 'realm_access.roles' has 'x'" in visible(log_in("3", "bo", "x").text)
    assert roles_of(db) == {"ann": ("Viewer", "sales"), "local": ("Op",)}

    token = token_from_page(browser, "script")
    assert log_in("1", "ann").status_code == 403
    assert (browser.get("/dags").status_code, with_token(browser, token).status_code) == (303, 401)

    browser = serve(oidc_default_role="viewer")
    assert sign_on(browser, provider, "3", email="ann", email_verified=False).status_code == 303
    assert roles_of(db)["3"] == ("Viewer",)


def test_a_login_holds_only_with_its_own_state_nonce_and_verifier(serve, provider, db):
    browser = serve()
    provider.set_claims("1", groups="admins")
    first, second = (at_provider(browser, provider, sub="1") for _ in range(2))
    assert "began in another browser" in TestClient(browser.app).get(first).text
    assert browser.get(first.replace("state=", "state=x")).status_code == 400
    assert "did not confirm" in browser.get(at_provider(browser, provider, changed={"nonce": "x"}, sub="1")).text
    assert roles_of(db) == {}
    assert [browser.get(each).status_code for each in (first, second, first)] == [303, 303, 400]

    # This provider does not check PKCE, so the test compares what it was sent.
    asked = httpx.URL(browser.get("/login/oidc").headers["location"])
    with patch.object(requests.Session, "send", autospec=True, side_effect=requests.Session.send) as send:
        browser.get(provider.http.post(asked, data={"sub": "1"}).headers["location"])
    (verifier,) = re.findall(
        r"code_verifier=([\w-]{43,})", " ".join(str(call.args[1].body) for call in send.mock_calls)
    )
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    assert (asked.params["code_challenge"], asked.params["code_challenge_method"]) == (challenge, "S256")

    state = httpx.URL(browser.get("/login/oidc").headers["location"]).params["state"]
    denied = browser.get("/login/oidc/callback", params={"state": state, "error": "access_denied"})
    assert "It said 'access_denied'" in unescape(denied.text)
    assert "did not confirm" in sign_on(serve(oidc_client_secret="wrong"), provider, "1", groups="admins").text


def test_an_id_token_must_be_for_us_from_the_provider(serve, provider):
    """The provider's token is signed again with a key of the test's, which its key set is made to have."""
    key, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    numbers = key.public_key().public_numbers()
    public = {name: jwt.utils.base64url_encode(getattr(numbers, name).to_bytes(32)).decode() for name in "xy"}
    browser, right = serve(), (key, "ES256")
    cases = [(each, right) for each in ({}, {"aud": "other"}, {"iss": "https://other"}, {"exp": 1}, {"sub": "2"})]
    cases += [({}, (other, "ES256")), ({}, (None, "none"))]

    def send(session, change, signer, request, _send=requests.Session.send, **options):
        body = (reply := _send(session, request, **options)).json()
        if "keys" in body:
            body["keys"] = [{"kty": "EC", "crv": "P-256", "kid": "k", **public}]
        if "id_token" in body:
            claims = jwt.decode(body["id_token"], options={"verify_signature": False})
            body["id_token"] = jwt.encode(claims | change, *signer, {"kid": "k"})
        reply._content = json.dumps(body).encode()
        return reply

    for change, signer in cases:
        with patch.object(requests.Session, "send", partialmethod(send, change, signer)):
            status = sign_on(browser, provider, "1", groups=["admins"]).status_code
        assert status == (303 if (change, signer) == ({}, right) else 502), (change, signer)


def test_passwords_work_while_the_provider_is_down_and_nowhere_once_they_are_off(serve, db):
    accounts.create(ME, db, "ops", "secret", "Op")
    login = {"username": "ops", "password": "secret"}
    browser = serve(oidc_issuer=f"http://127.0.0.1:{free_port()}")
    down = browser.get("/login/oidc")
    assert (down.status_code, "cannot be reached" in down.text, 'name="password"' in down.text) == (502, True, True)
    session = browser.post("/login", data=login).cookies["turnout_login"]
    own, of_service = token_from_page(browser, "own"), command("create", "service", "-u", "ops")
    assert [with_token(browser, each).status_code for each in (session, own, of_service)] == [200] * 3

    browser = serve(local_users="False")
    assert 'name="password"' not in browser.get("/login").text
    refused = [browser.post("/login", data=login), browser.post("/auth/token", json=login)]
    refused += [browser.get(path, auth=("ops", "secret")) for path in ("/api/v1/pools", "/metrics")]
    assert {(each.status_code, "Passwords are turned off" in each.text) for each in refused} == {(401, True)}
    assert browser.get("/dags", headers={"Cookie": f"turnout_login={session}"}).status_code == 303
    assert [with_token(browser, each).status_code for each in (session, own, of_service)] == [401, 401, 200]
    assert browser.get("/api/v1/pools", auth=("ops", of_service)).status_code == 200

    accounts.set_password(ME, db, "ops", "another")
    assert with_token(browser, of_service).status_code == 401


def test_a_named_token_acts_as_its_user_until_it_ends(serve, provider, db):
    browser = serve()
    sign_on(browser, provider, "1", preferred_username="ann", groups=["admins"])
    short, lasting = token_from_page(browser, "short", "2"), token_from_page(browser, "<deploy>")
    assert lasting not in browser.get("/tokens").text
    assert lasting.encode() not in b"".join(each.read_bytes() for each in settings.home().glob("turnout.db*"))
    for form in ({"name": "short"}, {"name": " "}, *({"name": "a", "days": it} for it in ("0", "²", "9" * 5000))):
        assert browser.post("/tokens", data=form, headers={"Origin": BASE_URL}).status_code == 400

    def add_pool(name):
        return with_token(browser, lasting, "POST", json={"name": name, "slots": 1}).status_code

    assert add_pool("a") == 201
    assert "ann added the pool a" in (activity := visible(browser.get("/activity?q=token+<deploy>").text))
    assert "web server, token <deploy>" in activity
    listed = json.loads(command("list", "-o", "json"))
    assert {each["name"]: bool(each["last_used"]) for each in listed} == {"<deploy>": True, "short": False}
    assert with_token(browser, lasting, "POST", "/tokens", data={"name": "more"}).status_code == 403
    accounts.set_roles(ME, db, "ann", ["Viewer"])
    assert add_pool("b") == 403

    with later(3):
        assert [with_token(browser, each).status_code for each in (short, lasting)] == [401, 200]
    with later(31):
        assert "must log in again" in with_token(browser, lasting).text
    moved = serve(oidc_issuer="https://elsewhere.invalid")
    assert [with_token(moved, each).status_code for each in (short, browser.cookies["turnout_login"])] == [401, 401]

    stranger = serve()
    sign_on(stranger, provider, "2", groups=["admins"])
    assert "short" not in visible(stranger.get("/tokens").text)
    for who, status in ((stranger, 200), (browser, 401)):
        who.post("/tokens", data={"revoke": "short"}, headers={"Origin": BASE_URL})
        assert with_token(browser, short).status_code == status
    accounts.delete(ME, db, "ann")
    sign_on(browser, provider, "3", preferred_username="ann", groups=["admins"])
    assert (with_token(browser, lasting).status_code, command("list")) == (401, "No data found")


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"oidc_issuer": "http://login.invalid"}, "must be an https://"),
        ({"oidc_issuer": ""}, "needs .* oidc_issuer"),
        ({"oidc_client_id": ""}, "needs .* oidc_client_id"),
        ({"oidc_role_mapping": "a: b"}, "must be JSON such as"),
        ({"oidc_role_mapping": ""}, "would refuse everyone"),
        ({"oidc_issuer": "", "oidc_client_id": "", "oidc_role_mapping": "", "local_users": "no"}, "Nobody could"),
    ],
)
def test_settings_that_cannot_work_are_refused(serve, given, problem):
    with pytest.raises(UserError, match=problem):
        serve(**given)


def test_without_authlib_the_server_says_what_to_install(serve, monkeypatch):
    monkeypatch.delattr(auth, "oidc", raising=False)
    monkeypatch.delitem(sys.modules, "turnout.web.auth.oidc", raising=False)
    monkeypatch.setitem(sys.modules, "authlib.integrations.base_client", None)
    with pytest.raises(UserError, match=r"turnout\[oidc\]"):
        serve()


def test_the_name_of_a_claim_may_have_dots():
    claims = {"https://example.com/roles": 1, "access": {"my.client": {"roles": 2}}}
    names = ["https://example.com/roles", "access.my.client.roles", "access.my.client.roles.x", "access.my"]
    assert [single_sign_on.claim(claims, name) for name in names] == [1, 2, None, None]


def test_a_user_imported_with_the_hash_of_an_empty_password_cannot_log_in_with_that(db):
    stored = f"pbkdf2:sha256:1$salt${hashlib.pbkdf2_hmac('sha256', b'', b'salt', 1).hex()}"
    users.put(db, UserRecord("okta_1", ("Admin",), stored))
    assert [accounts.authenticate(db, "okta_1", each) for each in ("", "\0")] == [None, None]
