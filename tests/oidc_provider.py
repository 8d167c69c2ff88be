"""An OpenID Connect provider on loopback: the package oidc-provider-mock."""

import socket
import subprocess
from contextlib import contextmanager

import httpx
from harness import wait_until
from servers import free_port, program


class Provider:
    def __init__(self, issuer, process):
        self.issuer, self.process = issuer, process
        self.http = httpx.Client(base_url=issuer, timeout=60, trust_env=False)

    def settings_for(self, base_url):
        """Registers a client, so that the provider checks its secret and where it redirects to."""
        client = self.http.post("/oauth2/clients", json={"redirect_uris": [f"{base_url}/login/oidc/callback"]}).json()
        return {"oidc_issuer": self.issuer} | {f"oidc_{key}": client[key] for key in ("client_id", "client_secret")}

    def set_claims(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()


@contextmanager
def running():
    port = free_port()
    command = [program("oidc-provider-mock"), f"--port={port}", "--require-registration=true", "--require-nonce=true"]
    with subprocess.Popen(command) as process:
        try:
            with socket.socket() as probe:
                wait_until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
            yield Provider(f"http://127.0.0.1:{port}", process)
        finally:
            process.terminate()
