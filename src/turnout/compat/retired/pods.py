"""How pods are put together. Airflow itself held this for cncf-kubernetes before 7.4."""

import copy
import hashlib
import re
import uuid
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

import yaml
from kubernetes import client

from turnout.sdk.exceptions import AirflowConfigException

_LONGEST_LABEL = 63
# In these fields a task adds to what its template has. In any other it replaces that.
_JOINED = ("init_containers", "volumes", "volume_mounts", "env", "env_from", "ports", "volume_devices")
_MERGED = ("metadata", "spec", "labels", "annotations")


def make_safe_label_value(string: str) -> str:
    """Gives the same label as Airflow, so that a task finds a pod that Airflow started."""
    kept = re.sub(r"[^\w.-]", "", string, flags=re.ASCII).strip("_.-")
    if kept == string and len(kept) <= _LONGEST_LABEL:
        return kept
    suffix = "-" + hashlib.md5(string.encode(), usedforsecurity=False).hexdigest()[:9]
    return kept[: _LONGEST_LABEL - len(suffix)] + suffix


def _merged(template: Any, given: Any) -> Any:
    if not template or not given:
        return given or template
    if isinstance(given, Mapping):
        return {**template, **given}
    result = copy.copy(given)
    for field in template.attribute_map:
        below, above = getattr(template, field), getattr(given, field)
        if not below:
            continue
        if field == "containers":
            value = [_merged(*pair) for pair in zip_longest(below, above or ())]
        elif field in _JOINED:
            value = [*below, *(above or ())]
        else:
            value = _merged(below, above) if field in _MERGED else above or below
        setattr(result, field, value)
    return result


class PodGenerator:
    """Has what the operators use. The rest of Airflow's class was for its executor."""

    @staticmethod
    def reconcile_pods(base_pod: Any, client_pod: Any) -> Any:
        return copy.deepcopy(_merged(base_pod, client_pod))

    @staticmethod
    def make_unique_pod_id(pod_id: str | None) -> str | None:
        suffix = "-" + uuid.uuid4().hex[:8]
        return pod_id[: _LONGEST_LABEL - len(suffix)].rstrip("-.") + suffix if pod_id else None

    @staticmethod
    def serialize_pod(pod: Any) -> Any:
        return client.ApiClient().sanitize_for_serialization(pod)

    @staticmethod
    def deserialize_model_dict(pod_dict: Mapping[str, Any] | None) -> Any:
        # The client's public method takes only a response, and its arguments differ between releases.
        return client.ApiClient()._ApiClient__deserialize_model(pod_dict, client.V1Pod)

    @staticmethod
    def deserialize_model_file(path: str) -> Any:
        with open(path, encoding="utf-8") as file:
            return PodGenerator.deserialize_model_dict(yaml.safe_load(file))


class PodDefaults:
    """The provider has its own description of the container that holds a pod's XCom, and takes these from here."""

    XCOM_MOUNT_PATH = "/airflow/xcom"
    SIDECAR_CONTAINER_NAME = "airflow-xcom-sidecar"


class Secret:
    """A Kubernetes secret, given to a pod's first container as a volume, as one variable, or as a variable per key."""

    def __init__(
        self,
        deploy_type: str,
        deploy_target: str | None,
        secret: str,
        key: str | None = None,
        items: Iterable[Any] | None = None,
    ) -> None:
        if deploy_type not in ("env", "volume"):
            raise AirflowConfigException(f"A Secret's deploy_type is 'env' or 'volume', not {deploy_type!r}.")
        if key is not None and deploy_target is None:
            raise AirflowConfigException("A Secret with a key needs a deploy_target.")
        self.deploy_type, self.secret, self.key, self.items = deploy_type, secret, key, list(items or ())
        self.deploy_target = deploy_target.upper() if deploy_target and deploy_type == "env" else deploy_target

    def to_env_secret(self) -> Any:
        source = client.V1EnvVarSource(secret_key_ref=client.V1SecretKeySelector(name=self.secret, key=self.key))
        return client.V1EnvVar(name=self.deploy_target, value_from=source)

    def to_env_from_secret(self) -> Any:
        return client.V1EnvFromSource(secret_ref=client.V1SecretEnvSource(name=self.secret))

    def to_volume_secret(self) -> tuple[Any, Any]:
        name = f"secretvol{uuid.uuid4()}"
        source = client.V1SecretVolumeSource(secret_name=self.secret, items=self.items or None)
        mount = client.V1VolumeMount(name=name, mount_path=self.deploy_target, read_only=True)
        return client.V1Volume(name=name, secret=source), mount

    def attach_to_pod(self, pod: Any) -> Any:
        pod = copy.deepcopy(pod)
        container = pod.spec.containers[0]
        if self.deploy_type == "volume":
            volume, mount = self.to_volume_secret()
            _append(pod.spec, "volumes", volume)
            _append(container, "volume_mounts", mount)
        elif self.key is None:
            _append(container, "env_from", self.to_env_from_secret())
        else:
            _append(container, "env", self.to_env_secret())
        return pod

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"Secret({self.deploy_type}, {self.deploy_target}, {self.secret}, {self.key})"


def _append(model: Any, field: str, item: Any) -> None:
    setattr(model, field, [*(getattr(model, field) or ()), item])
