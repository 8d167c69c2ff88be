"""The client that [kubernetes_executor] describes. Airflow itself held this for cncf-kubernetes before 7.4."""

import socket
from typing import Any

from kubernetes import client, config
from urllib3 import Retry
from urllib3.connection import HTTPConnection

from turnout.sdk.configuration import conf

_SECTION = "kubernetes_executor"
_KEEPALIVE = {"TCP_KEEPIDLE": "tcp_keep_idle", "TCP_KEEPINTVL": "tcp_keep_intvl", "TCP_KEEPCNT": "tcp_keep_cnt"}


def enable_tcp_keepalive() -> None:
    """Keeps a load balancer from dropping the connection to a pod that logs nothing for a while."""
    wanted = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    for name, key in _KEEPALIVE.items():
        if hasattr(socket, name):
            wanted.append((socket.IPPROTO_TCP, getattr(socket, name), conf.getint(_SECTION, key)))
    # urllib3 2 has this very list as the default of an argument, so a new one would have no effect.
    options: Any = HTTPConnection.default_socket_options
    options += [each for each in wanted if each not in options]


def disable_verify_ssl() -> None:
    configuration = _default_configuration()
    configuration.verify_ssl = False
    client.Configuration.set_default(configuration)


def get_kube_client(
    in_cluster: bool | None = None, cluster_context: str | None = None, config_file: str | None = None
) -> Any:
    if conf.getboolean(_SECTION, "enable_tcp_keepalive"):
        enable_tcp_keepalive()
    if conf.getboolean(_SECTION, "in_cluster") if in_cluster is None else in_cluster:
        config.load_incluster_config()
    else:
        config.load_kube_config(
            config_file=config_file or conf.get(_SECTION, "config_file", fallback=None),
            context=cluster_context or conf.get(_SECTION, "cluster_context", fallback=None),
        )
    configuration = _default_configuration()
    if not conf.getboolean(_SECTION, "verify_ssl"):
        configuration.verify_ssl = False
    if certificate := conf.get(_SECTION, "ssl_ca_cert"):
        configuration.ssl_ca_cert = certificate
    if retries := conf.getjson(_SECTION, "api_client_retry_configuration", fallback=None):
        configuration.retries = Retry(**retries)
    return client.CoreV1Api(client.ApiClient(configuration))


def _default_configuration() -> Any:
    """Returns a copy. This is the one way to get it that every release of the client has."""
    return client.ApiClient().configuration
