"""As much of some services' APIs as their operators use. Each function sets up the `web` fixture and a connection."""

import base64
import io
import json
import os
import struct
import subprocess
import tarfile
import threading
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit


def connect(turnout, conn_id, conn_type, **fields):
    turnout.env[f"AIRFLOW_CONN_{conn_id.upper()}"] = json.dumps({"conn_type": conn_type, **fields})


def kubernetes(turnout, web):
    """Returns the pods by task. A pod prints its arguments and ends at once, and fails if its command is `false`."""
    pods, at = {}, datetime.now(UTC).isoformat()

    def create(request):
        pod = json.loads(request.body)
        code = int(pod["spec"]["containers"][0].get("command") == ["false"])
        ended = {"terminated": {"exitCode": code, "startedAt": at, "finishedAt": at}}
        status = {"name": "base", "image": "", "imageID": "", "ready": False, "restartCount": 0, "state": ended}
        pod["status"] = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [status]}
        pods[pod["metadata"]["labels"]["task_id"]] = pod
        return 201, pod

    def search(request):
        wanted = parse_qs(urlsplit(request.path).query)["labelSelector"][0].split(",")
        return 200, {"items": [pod for task_id, pod in pods.items() if f"task_id={task_id}" in wanted]}

    def named(request):
        return next(pod for pod in list(pods.values()) if f"/{pod['metadata']['name']}" in request.path)

    def log(request):
        return 200, f"{at} {' '.join(named(request)['spec']['containers'][0].get('args', []))}\n".encode()

    def delete(request):
        named(request)["deleted"] = True
        return 200, named(request)

    web.answers |= {
        "POST /api/v1/*/pods": create,
        "GET /api/v1/*/pods": search,
        "GET /api/v1/*/pods/*/log": log,
        "DELETE /api/v1/*/pods/*": delete,
        "/api/v1/*/pods/*": lambda request: (200, named(request)),
        "/api/v1/*/events": [(200, {"items": [], "metadata": {}})],
    }
    config = {
        "clusters": [{"name": "test", "cluster": {"server": f"http://{web.address}"}}],
        "users": [{"name": "test", "user": {"token": "dummy"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    connect(turnout, "kubernetes_default", "kubernetes", extra={"kube_config": json.dumps(config)})
    return pods


def docker(turnout, web):
    """A container's command runs here, with the test's folder in place of /tmp. Returns the containers."""
    containers = []

    def create(request):
        containers.append(SimpleNamespace(spec=json.loads(request.body), ended=threading.Event(), removed=False))
        return 201, {"Id": str(len(containers) - 1)}

    def named(request):
        return containers[int(urlsplit(request.path).path.split("/")[3])]

    def start(request):
        container = named(request)
        command = [word.replace("/tmp/script", f"{turnout.folder}/script") for word in container.spec["Cmd"]]
        env = {"PATH": turnout.env["PATH"]} | dict(each.split("=", 1) for each in container.spec["Env"] or ())
        container.result = subprocess.run(command, env=env, cwd=turnout.folder, capture_output=True)
        container.ended.set()
        return 204, b""

    def output(container):
        container.ended.wait()
        yield struct.pack(">BxxxL", 1, len(container.result.stdout)) + container.result.stdout

    def archive(request):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
            tar.add(file := turnout.folder / "script.out", file.name)
        stat = json.dumps({"name": file.name, "size": os.path.getsize(file)})
        return 200, packed.getvalue(), ("X-Docker-Container-Path-Stat", base64.b64encode(stat.encode()).decode())

    def remove(request):
        named(request).removed = True
        return 204, b""

    web.answers |= {
        "/version": [(200, {"ApiVersion": "1.43"})],
        "/v1.43/_ping": [(200, b"OK")],
        "/v1.43/images/json": [(200, [{"Id": "present"}])],
        "/v1.43/containers/create": create,
        "/v1.43/containers/*/attach": lambda request: (200, output(named(request))),
        "/v1.43/containers/*/json": [(200, {"Config": {"Tty": False}})],
        "/v1.43/containers/*/start": start,
        "/v1.43/containers/*/wait": lambda request: (200, {"StatusCode": named(request).result.returncode}),
        "/v1.43/containers/*/archive": archive,
        "DELETE /v1.43/containers/*": remove,
    }
    turnout.env["DOCKER_HOST"] = f"tcp://{web.address}"
    return containers


def google(turnout, web):
    """Every job is done at once, and the bucket raw holds day.csv. Returns the jobs by id."""
    jobs = {}

    def insert(request):
        job = json.loads(request.body) | {"status": {"state": "DONE"}}
        jobs[job["jobReference"]["jobId"]] = job
        return 200, job

    def named(request):
        return jobs[urlsplit(request.path).path.rpartition("/")[2]]

    web.answers |= {
        "POST /bigquery/v2/projects/shop/jobs": insert,
        "/bigquery/v2/projects/shop/jobs/*": lambda request: (200, named(request)),
        "/bigquery/v2/projects/shop/queries/*": lambda request: (200, named(request) | {"jobComplete": True}),
        "/storage/v1/b/raw/o/day.csv": [(200, {"name": "day.csv", "bucket": "raw"})],
        "/download/storage/v1/b/raw/o/day.csv": [(200, b"a,b")],
        "/storage/v1/*": [(404, {})],
    }
    turnout.env |= dict.fromkeys(("BIGQUERY_EMULATOR_HOST", "STORAGE_EMULATOR_HOST"), f"http://{web.address}")
    connect(turnout, "google_cloud_default", "google_cloud_platform", extra={"is_anonymous": True, "project": "shop"})
    return jobs


def databricks(turnout, web):
    """A submitted run succeeds, and a run of a stored job fails. Each is still running at the first look."""
    looked_at = set()

    def run(request):
        run_id = int(parse_qs(urlsplit(request.path).query)["run_id"][0])
        result = {"result_state": "SUCCESS" if run_id > 0 else "FAILED", "state_message": "Out of disk"}
        state = {"life_cycle_state": "TERMINATED", **result} if run_id in looked_at else {"life_cycle_state": "RUNNING"}
        looked_at.add(run_id)
        return 200, {"run_id": run_id, "job_id": 7, "state": state, "run_page_url": f"http://{web.address}/{run_id}"}

    web.answers |= {
        "/api/*/jobs/runs/submit": [(200, {"run_id": 1}), (200, {"run_id": 2})],
        "/api/*/jobs/run-now": [(200, {"run_id": -1})],
        "/api/*/jobs/runs/get": run,
    }
    host, _, port = web.address.partition(":")
    connect(turnout, "databricks_default", "databricks", schema="http", host=host, port=int(port), password="dummy")
