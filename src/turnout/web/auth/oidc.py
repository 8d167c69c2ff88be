"""The client of an OpenID Connect provider: the authorization code flow, with PKCE, a state and a nonce."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from turnout import settings
from turnout.core.errors import UserError
from turnout.operations.access.login_settings import Oidc, is_private
from turnout.operations.access.single_sign_on import Claims, claim
from turnout.web.auth.tokens import PendingLogin

try:
    import requests
    from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
    from authlib.integrations.requests_client import OAuth2Session
except ImportError:
    raise UserError("[turnout] oidc_issuer needs Authlib: pip install 'turnout[oidc]'") from None

log = logging.getLogger("turnout.web")

_TIMEOUT_SECONDS = 10
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
# Whatever the provider offers, an ID token must be signed with one of its private keys.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]


class ProviderFailed(UserError):
    """Its message is for anyone. The details go to the log."""


class _Client(OAuth2Mixin, OpenIDMixin, BaseApp):
    client_cls = OAuth2Session


class Provider:
    """It keeps nothing between logins, so new keys hold at once, and nobody is sent to a provider that is down."""

    def __init__(self, oidc: Oidc, redirect_uri: str) -> None:
        self._oidc, self._redirect_uri = oidc, redirect_uri
        self._secret = settings.text("turnout", "oidc_client_secret")

    def begin(self, then: str) -> tuple[str, PendingLogin]:
        """Returns where to send the browser, and what the browser must bring back."""
        pending = PendingLogin(secrets.token_urlsafe(), secrets.token_urlsafe(), secrets.token_urlsafe(), then)
        with self._client() as client:
            found = client.create_authorization_url(
                self._redirect_uri, state=pending.state, nonce=pending.nonce, code_verifier=pending.verifier
            )
        return found["url"], pending

    def finish(self, pending: PendingLogin, code: str) -> Claims:
        """Returns the claims of the ID token, with those of the UserInfo endpoint if it lacks one that we need."""
        with self._client() as client:
            token = client.fetch_access_token(self._redirect_uri, code=code, code_verifier=pending.verifier)
            required: dict[str, Any] = {
                "iss": {"essential": True, "values": [client.server_metadata["issuer"]]},
                "aud": {"essential": True, "values": [self._oidc.client_id]},
                "nonce": {"essential": True, "values": [pending.nonce]},
            }
            claims = dict(client.parse_id_token(token, pending.nonce, required) or {})
            if not (isinstance(claims.get("sub"), str) and claims["sub"]):
                raise ValueError("it sent no ID token with a subject")
            needed = [*self._oidc.username_claims[:1], *[self._oidc.roles_claim] * bool(self._oidc.role_mapping)]
            if client.server_metadata.get("userinfo_endpoint") and any(claim(claims, it) is None for it in needed):
                more = client.userinfo(token=token)
                if more.get("sub") != claims["sub"]:
                    raise ValueError("its UserInfo is of another subject than its ID token")
                claims = {**more, **claims}
        return claims

    @contextmanager
    def _client(self) -> Iterator[_Client]:
        try:
            metadata = self._discover()
            options = {
                "scope": self._oidc.scopes,
                "code_challenge_method": "S256",
                "default_timeout": _TIMEOUT_SECONDS,
                "token_endpoint_auth_method": self._auth_method(metadata),
            }
            client = _Client(
                FrameworkIntegration("oidc"),
                client_id=self._oidc.client_id,
                client_secret=self._secret or None,
                client_kwargs=options,
            )
            client.server_metadata = metadata
            yield client
        # What Authlib raises for a bad answer differs from release to release, and has no common base.
        except Exception as error:
            log.error("Single sign-on with %s failed: %s: %s", self._oidc.issuer, type(error).__name__, error)
            is_down = isinstance(error, requests.ConnectionError | requests.Timeout | requests.HTTPError)
            problem = "cannot be reached" if is_down else "did not confirm the login"
            raise ProviderFailed(f"The provider of single sign-on {problem}. The server's log says why.") from None

    def _discover(self) -> dict[str, Any]:
        reply = requests.get(f"{self._oidc.issuer}/.well-known/openid-configuration", timeout=_TIMEOUT_SECONDS)
        reply.raise_for_status()
        metadata: dict[str, Any] = reply.json()
        if str(metadata.get("issuer")).rstrip("/") != self._oidc.issuer:
            raise ValueError(f"it calls itself {metadata.get('issuer')!r}, which [turnout] oidc_issuer must be")
        for name in (*_ENDPOINTS, *metadata.keys() & {"userinfo_endpoint"}):
            if not is_private(str(metadata.get(name))):
                raise ValueError(f"its {name} is {metadata.get(name)!r}, and must be an https:// address")
        return metadata | {"id_token_signing_alg_values_supported": _ALGORITHMS}

    def _auth_method(self, metadata: dict[str, Any]) -> str:
        offered = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if not self._secret:
            return "none"
        return "client_secret_basic" if "client_secret_basic" in offered else "client_secret_post"
