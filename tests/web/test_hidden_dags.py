"""Walks every route as a user who may use only one team's DAGs, and looks for any trace of the other team's.

All that belongs to the other team has HIDDEN in its name. A new route that this cannot fill in fails the tests: give
its parameters a value in `names_of`, and what it must be sent in `SENT`. TEST_DATABASE=postgres runs them on that.
"""

import os
import re
import zlib
from unittest.mock import Mock
from urllib.parse import quote

import pytest
from fastapi.dependencies.utils import get_flat_params
from harness import wait_until
from served import PASSWORD, Site

from turnout.store import tables
from turnout.store.asset_searches import id_of
from turnout.web import app

pytestmark = [pytest.mark.xdist_group("hidden_dags"), pytest.mark.slow, pytest.mark.timeout(600)]

# The second names nothing, and is near enough for the first to be suggested in its place.
HIDDEN, ABSENT, OWN = "zebra", "zebru", "own"
DATE = "2020-01-01T00:00:00Z"

IMPORTS = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
from airflow.sdk import Asset, AssetAlias

DAILY = {"schedule": "@daily", "start_date": datetime(2020, 1, 1), "is_paused_upon_creation": True}
"""
FILES = {
    "own.py": """
RIGHTS = {"team": {"DAGs": {"can_edit", "can_delete"}, "DAG Runs": {"can_create", "can_delete"}}}
with DAG("own_dag", schedule=Asset("incoming") & Asset("own_asset"), access_control=RIGHTS, tags=["own_tag"]):
    task(lambda: 1, task_id="own_task", outlets=[Asset("outgoing"), AssetAlias("own_alias")])()

with DAG("own_daily", access_control=RIGHTS, **DAILY):
    EmptyOperator(task_id="only", outlets=[Asset("own_asset")])

with DAG("own_asking", access_control=RIGHTS):
    ApprovalOperator(task_id="own_ask", subject="own")

with DAG("own_waiting", tags=["read_only"]):
    task(lambda: 1, task_id="pooled", pool="narrow")()
""",
    "zebra.py": """
from airflow.sdk import Metadata

OF_ZEBRA = {"tags": ["zebra_tag"], "default_args": {"owner": "zebra_owner"}, "description": "zebra"}
with DAG("zebra_dag", schedule=Asset("outgoing") & Asset("zebra_asset") & Asset("zebra_never"), **OF_ZEBRA):
    @task(sla=timedelta(microseconds=1))
    def zebra_task(ti):
        ti.xcom_push("return_value", "zebra")
        raise ValueError("zebra")

    @task(outlets=[Asset("incoming"), AssetAlias("zebra_alias")])
    def zebra_make():
        yield Metadata(Asset("zebra_made"), {"zebra": 1}, alias=AssetAlias("zebra_alias"))

    zebra_task(), zebra_make(), gated("zebra_hold", pool="narrow")
    TriggerDagRunOperator(task_id="zebra_go", trigger_dag_id="own_dag", trigger_run_id="own_run", logical_date=DATE)
    ExternalTaskSensor(task_id="zebra_wait", external_dag_id="own_waiting", mode="reschedule", poke_interval=3600)

with DAG("zebra_daily", **DAILY):
    EmptyOperator(task_id="zebra_only", outlets=[Asset("zebra_asset")])

with DAG("zebra_asking"):
    ApprovalOperator(task_id="zebra_ask", subject="zebra")

with DAG("zebra_failed"):
    task(lambda: 1 / 0, task_id="zebra_task")()
""".replace("DATE", repr(DATE)),
    "both.py": """
with DAG("own_sharing", tags=["read_only"]):
    EmptyOperator(task_id="only")

with DAG("zebra_sharing"):
    EmptyOperator(task_id="zebra_only")
""",
    "zebra_broken.py": "raise ImportError('zebra')",
    "marker.py": """
with DAG("marker", access_control={"markers": {"can_read", "can_edit"}, "nobody": ["can_read"]}):
    first = EmptyOperator(task_id="first")
    first >> ExternalTaskMarker(task_id="mark", external_dag_id="zebra_failed", external_task_id="zebra_task")
""",
}

_DATES = {"from_date": DATE, "to_date": DATE}
_NOTE, _CLEAR, _MARK = {"note": "changed"}, {"dry_run": False, "only_failed": False}, {"new_state": "failed"}
# What a route that is not a GET is sent, by a pattern for its method and path. A page gets it as a form.
SENT = {
    r"PATCH /api/v./dags(/{dag_id})?": {"is_paused": False},
    r"POST /api/v./dags/{dag_id}/dagRuns": {"logical_date": None},
    r"PATCH /api/v./.*{run_id}(/dry_run)?": {"state": "failed"},
    r"PATCH /api/v1/.*/setNote": _NOTE,
    r"PATCH /api/v1/.*/taskInstances/.*": _MARK | {"dry_run": False},
    r"PATCH /api/v2/.*/hitlDetails": {"chosen_options": ["Approve"]},
    r"POST /dags/.*/required_actions": {"launch": "1", "chosen": "0"},
    r"PATCH /api/v2/.*/taskInstances/.*": _MARK,
    r"POST /api/.*/clearTaskInstances": _CLEAR,
    r"POST /api/.*/clear": {"dry_run": False},
    r"POST /api/.*/updateTaskInstancesState": _MARK
    | {"dry_run": False, "task_id": "{task_id}", "dag_run_id": "{run_id}"},
    r"POST /api/.*/(list|simulate|materialize)": {},
    r"POST /api/v2/backfills(/dry_run)?": _DATES | {"dag_id": "{word}_daily"},
    r"POST /api/v2/assets/events": {"asset_id": "{asset_id}"},
    r"POST /api/v1/datasets/events": {"dataset_uri": "{uri}"},
    r"PUT /api/v2/backfills/.*|DELETE .*|\w+ (/api/v.)?/(variables|connections|pools).*": {},
    r"POST /(runs|tasks)/revise|POST /assets/{asset_id}|POST /dags/.*/(trigger|revise)": {},
    r"POST /backfills/{backfill_id}": {"action": "pause"},
    r"POST /dags/{dag_id}/backfills/new": {"from": "2020-01-01", "to": "2020-01-01"},
    r"POST /tokens": {"revoke": "none"},
    r"POST /dags/{dag_id}/pause": {"paused": "false"},
    r"POST /dags/.*/(note|details|{task_id})": _NOTE,
}
# These use no DAG.
NOT_WALKED = r"\w+ /(login.*|logout|auth/.*|static/.*)"
# These are for the built-in roles, since they belong to no DAG or reach any.
BUILT_IN_ONLY = (
    r"\w+ (/api/v.)?/(variables|connections|eventLogs|activity).*|(POST|PATCH|DELETE) (/api/v.)?/pools.*"
    r"|POST (/api/v./(assets|datasets)/events|/assets/{asset_id})|DELETE /api/v./(assets|datasets)/.*"
)


@pytest.fixture(scope="module")
def site(tmp_path_factory, request):
    site = Site(tmp_path_factory.mktemp("hidden"))
    try:
        if os.environ.get("TEST_DATABASE") == "postgres":
            site.use_postgres(request.getfixturevalue("postgres_server").new_database())
        yield fill(site)
    finally:
        site.close()


def fill(site):
    for name, source in FILES.items():
        site.add_dag(IMPORTS + source, name)
    admin = site.start_server().http
    site("roles", "create", "team", "markers")
    site("roles", "add-perms", "team", "-a", "can_read", "-r", "Tag:read_only")
    site.member = site.client("team")
    wait_until(lambda: len(site.sql("SELECT 1 FROM turnout_dags")) == 11)

    admin.post("/api/v2/pools", json={"name": "narrow", "slots": 1}).raise_for_status()
    for word in (OWN, HIDDEN):
        admin.post("/api/v2/backfills", json=_DATES | {"dag_id": f"{word}_daily"}).raise_for_status()
        admin.post("/api/v2/assets/events", json={"asset_id": id_of(f"{word}_asset")}).raise_for_status()
        site.begin(f"{word}_asking", f"{word}_run")
    for dag_id in ("zebra_dag", "zebra_failed", "marker"):
        site.begin(dag_id, "zebra_run" if HIDDEN in dag_id else "r", logical_date=DATE, note=dag_id)
    site.reached("zebra_hold")
    site.begin("own_waiting", "own_run", logical_date=DATE)
    site.succeeded(2, "own_dag")
    admin.post("/api/v2/assets/events", json={"asset_id": id_of("own_asset")}).raise_for_status()
    settled = {"zebra_task": "failed", "zebra_make": "success", "zebra_go": "success", "zebra_hold": "running"}
    wait_until(lambda: site.tasks("zebra_run", "zebra_dag") == settled | {"zebra_wait": "up_for_reschedule"})
    wait_until(lambda: site.tasks("own_run", "own_waiting") == {"pooled": "scheduled"})
    assert (site.ended("zebra_run", "zebra_failed"), site.ended("r", "marker")) == ("failed", "success")

    wait_until(lambda: len(site.sql("SELECT 1 FROM turnout_tasks WHERE state = 'awaiting_input'")) == 2)
    site.add_dag(IMPORTS + FILES["both.py"] + "raise ValueError('zebra')", "both.py")
    wait_until(lambda: len(site.sql("SELECT 1 FROM turnout_dag_files WHERE error IS NOT NULL")) == 2)
    wait_until(lambda: not site.sql("SELECT 1 FROM turnout_runs WHERE owner IS NOT NULL AND ended_at IS NOT NULL"))
    return site


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """Each as its method and path, with the names of its parameters."""
    from fastapi.routing import iter_route_contexts

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TURNOUT_HOME", str(tmp_path_factory.mktemp("home")))
        found = list(iter_route_contexts(app.create(Mock()).routes))
    routes = {
        f"{method} {re.sub(r':[a-z_]+}', '}', each.path)}": {param.alias for param in get_flat_params(each.dependant)}
        for each in found
        for method in each.methods - {"HEAD"}
    }
    assert len(routes) > 200
    return {route: params for route, params in routes.items() if not re.fullmatch(NOT_WALKED, route)}


def names_of(site, word):
    """What stands in paths and bodies, for a team's things or for those of no team."""

    def number(query):
        return next((row[0] for row in site.sql(query, word=f"{word}%")), 999)

    broken = [path for (path,) in site.sql("SELECT path FROM turnout_dag_files WHERE error IS NOT NULL")]
    file = next((path for path in broken if path.endswith("both.py" if word == OWN else f"{word}_broken.py")), "")
    return {name: f"{word}_{name.removesuffix('_id')}" for name in ("dag_id", "run_id", "task_id", "tag", "owner")} | {
        "word": word,
        "for_questions": {"dag_id": f"{word}_asking", "task_id": f"{word}_ask"},
        "uri": f"{word}_asset",
        "asset_id": id_of(f"{word}_asset"),
        "asset_alias_id": id_of(f"{word}_alias"),
        "backfill_id": number("SELECT id FROM turnout_backfills WHERE dag_id LIKE :word ORDER BY id"),
        "run": number("SELECT id FROM turnout_runs WHERE run_id LIKE :word AND dag_id LIKE '%_dag'"),
        "event_log_id": 2 * number("SELECT id FROM turnout_actions WHERE dag_id LIKE :word") + 1,
        "import_error_id": zlib.crc32(file.encode()) >> 1,
        "map_index": -1,
        "try_number": 1,
        "xcom_key": "return_value",
        "name": "narrow",
        **dict.fromkeys(["key", "connection_id"], "none"),
    }


# By a pattern for a query's parameter, the value by which it asks for a team's things.
ASKING = {
    r"(source_)?dag(_ids?|_(id|display_name)(_prefix)?_pattern)?|others": "{dag_id}",
    r"(source_)?run(_id(_pattern)?)?": "{run_id}",
    r"q|search|(name|uri|filename)_pattern": "{word}",
    r"tags?": "{tag}",
    r"owners": "{owner}",
    r"focus": "dag:{dag_id}",
    r"(asset|dataset)_id": "{asset_id}",
    r"pick": "{run}:-1:{task_id}",
}


def requests_to(route, params):
    """Yields patterns for addresses: the plain one, one for each way to ask for a DAG, and those with wildcards."""
    path = route.split()[1]
    in_query = params - set(re.findall(r"{(\w+)}", path))
    asking = {name: value for name in in_query for kind, value in ASKING.items() if re.fullmatch(kind, name)}
    unknown = {name for name in in_query if "dag" in name and not re.search("dag_run_|dag_version", name)} - {*asking}
    assert not unknown, f"Say in ASKING how {route} is asked for a DAG by {unknown}."
    start = f"{path}?{'interval=1&' * ('interval' in in_query)}"
    yield start
    yield from (f"{start}{name}={value}" for name, value in sorted(asking.items()))
    if "dag_id" in asking and "/api/" not in path:
        yield f"{start}dag_id={{dag_id}}&dag_run_id={{run_id}}&task_id={{task_id}}"
    if "every" in in_query:
        yield f"{start}every=true&dag={{dag_id}}"
    if route.startswith("GET /api/") and "{dag_id}" in path:
        yield re.sub("{(dag_id|run_id|task_id)}", "~", start)


def ask(client, route, address, names):
    """Returns the status, and the text of the reply with where it redirects to. Of a stream, it is the first line."""
    method, sent = route.split()[0], {}
    if re.search("hitlDetails|required_actions", route):
        names = names | names.get("for_questions", {})
    if method != "GET":
        bodies = [body for pattern, body in SENT.items() if re.fullmatch(pattern, route)]
        assert bodies, f"Say in SENT what {route} must be sent."
        body = {key: value.format(**names) if isinstance(value, str) else value for key, value in bodies[0].items()}
        sent = {"json" if "/api/" in route else "data": body}
    assert set(re.findall(r"{(\w+)}", address)) <= names.keys(), f"Say in names_of what stands in {route}."
    with client.stream(method, address.format(**names), **sent) as reply:
        is_endless = route.endswith((" /events", "/wait"))
        text = next(reply.iter_lines()) if is_endless else reply.read().decode()
        return reply.status_code, f"{reply.headers.get('location', '')}\n{text}"


def run_by_assets(site):
    (run_id,) = set(site.runs("own_dag")) - {"own_run"}
    return run_id


def traces(text):
    return re.findall(f".{{0,60}}{HIDDEN}.{{0,40}}", text)


def comparable(reply):
    """Without what differs from one request to the next, and the names and numbers that the request itself had."""
    status, text = reply
    text = re.sub(r'(data-stamp="|data: |name="once" value=")[\w-]+', "", text.replace(HIDDEN, ABSENT))
    return status, re.sub(r"[\d.]+(e-\d+)?( ?(ms|s|min)\b)?", "", text)


def everything(site, *, but=("turnout_leases", "turnout_cursors", "turnout_source_states", "turnout_dag_files")):
    """The scheduler writes to those by itself."""
    names = [name for name in tables.metadata.tables if name not in but]
    return {name: sorted(map(repr, site.sql(f"SELECT * FROM {name}"))) for name in names}


def test_a_hidden_dag_answers_as_one_that_does_not_exist_and_nothing_changes(site, routes):
    hidden, absent, before, wrong = names_of(site, HIDDEN), names_of(site, ABSENT), everything(site), []
    for route, params in routes.items():
        for address in requests_to(route, params):
            of_absent = ask(site.member, route, address, absent)
            assert of_absent[0] < 500, (route, address)
            wrong += [(route, address, each) for each in traces(of_absent[1])[:1]]
            is_aimed = "{" in address or not route.startswith("GET")
            if is_aimed and comparable(ask(site.member, route, address, hidden)) != comparable(of_absent):
                wrong.append((route, address, "It answers otherwise for a hidden DAG."))
    assert wrong == []
    assert everything(site) == before


def test_the_pages_of_ones_own_dags_tell_nothing_of_the_others(site, routes):
    own, wrong = names_of(site, OWN), []
    others = [
        {"run_id": run_by_assets(site), "uri": "incoming", "asset_id": id_of("incoming")},
        {"dag_id": "own_waiting", "task_id": "pooled", "uri": "outgoing", "asset_id": id_of("outgoing")},
        {"dag_id": "own_sharing"},
        own["for_questions"],
    ]
    for route, params in routes.items():
        if not route.startswith("GET"):
            continue
        plain, *rest = requests_to(route, params)
        # A run that has not ended would be waited for.
        varied = [] if route.endswith("/wait") else [own | each for each in others]
        for address in {each.format(**own) for each in (plain, *rest)} | {plain.format(**each) for each in varied}:
            status, text = ask(site.member, route, address, {})
            wrong += [(address, each) for each in traces(text)[:1]]
            is_read_only = re.search("own_(waiting|sharing)/.*(trigger|revise|unpause|new)", address)
            if status >= 500 or (status == 403) != bool(is_read_only or re.fullmatch(BUILT_IN_ONLY, route)):
                wrong.append((address, status))
    assert wrong == []


TELLING = [
    *("/", "/dags", "/runs", "/tasks", "/assets", "/backfills", "/pools", "/metrics", f"/assets/{id_of('incoming')}"),
    *(
        "/dags/own_dag/runs/own_run",
        "/dags/own_dag/runs/own_run/details",
        "/dags/own_sharing",
        "/dags/own_sharing/code",
    ),
    *(
        "/api/v2/dags/own_waiting/why",
        "/api/v2/dags/own_dag/why?run=own_run",
        "/api/v2/assets/events",
        "/api/v2/importErrors",
    ),
    *(
        "/api/v2/dags/~/dagRuns",
        "/api/v1/datasets",
        "/api/v2/dags/zebru_dag",
        "/api/v2/assets/aliases",
        "/api/v2/dags/~/dagRuns/~/hitlDetails",
    ),
]


def test_there_is_something_to_hide_and_the_rest_is_still_true(site):
    assert [path for path in TELLING if not traces(site.http.get(path).text)] == []

    def said(path):
        return site.member.get(path).text

    listed = [dag["dag_id"] for dag in site.member.get("/api/v2/dags").json()["dags"]]
    assert listed == ["own_asking", "own_dag", "own_daily", "own_sharing", "own_waiting"]
    assert site.member.get("/api/v2/dags/~/dagRuns").json()["total_entries"] == 5
    assert site.member.get("/api/v1/dags", auth=("team", PASSWORD)).json()["total_entries"] == 5
    assert site.member.get("/api/v2/pools/narrow").json()["open_slots"] == 0
    assert "is full" in (why := said("/api/v2/dags/own_waiting/why")) and "Other tasks hold 1 of the slots" in why
    assert "made by a DAG that you may not see" in said(f"/api/v2/dags/own_dag/why?run={quote(run_by_assets(site))}")
    assert "own_daily" in said("/dags/own_dag/code") and "its code is not shown" in said("/dags/own_sharing/code")
    assert "its error is not shown" in said("/api/v2/importErrors")
    assert 'dag_id="own_waiting"' in said("/metrics") and "state_changes" not in said("/metrics")
    assert ["/trigger" in said(f"/dags/{each}") for each in ("own_dag", "own_waiting")] == [True, False]
    assert "names the role 'nobody'" in site.http.get("/api/v2/dags/marker/check").text


def test_a_dag_that_one_may_only_see_cannot_be_changed(site, routes):
    (run,) = site.sql("SELECT id FROM turnout_runs WHERE dag_id = 'own_waiting'")[0]
    names = names_of(site, OWN) | {"dag_id": "own_waiting", "task_id": "pooled", "run": run, "for_questions": {}}
    before = everything(site)
    changing = [route for route in routes if re.match(r"(?!GET).*{dag_id}(?!/simulate)", route)]
    assert {ask(site.member, route, route.split()[1], names)[0] for route in changing} == {403}
    for noun in ("runs", "tasks"):
        address = f"/{noun}/revise?pick={run}:-1:pooled&action=failed"
        token = re.search(r"token=(\w+)", site.member.get(address).text)[1]
        assert site.member.post(f"{address}&token={token}").status_code == 403
    assert site.member.patch("/api/v1/dags?dag_id_pattern=own_waiting", json={"is_paused": True}).json()["dags"] == []
    assert everything(site) == before


def test_a_clearing_that_reaches_another_dag_is_refused_whole(site):
    client = site.client("markers")

    def clear():
        body = _CLEAR | {"task_ids": ["first"], "include_downstream": True}
        return client.post("/api/v2/dags/marker/clearTaskInstances", json=body)

    def grant(action):
        site("roles", "add-perms", "markers", "-a", action, "-r", "DAG:zebra_f*")

    before = site.sql("SELECT max(id) FROM turnout_changes")
    assert (clear().status_code, traces(clear().text)) == (403, [])
    assert client.get("/dags/marker/runs/r/revise").status_code == 403
    assert site.sql("SELECT max(id) FROM turnout_changes") == before
    # The DAG that its marker names is not said to be missing.
    assert [each["task_id"] for each in client.get("/api/v2/dags/marker/check").json()["findings"]] == [None]
    grant("can_read")
    assert "reaches zebra_failed, which you may not change" in clear().text
    grant("can_edit")
    assert {each["dag_id"] for each in clear().json()["task_instances"]} == {"marker", "zebra_failed"}


def test_the_same_requests_change_ones_own_dags(site, routes):
    """So they failed for the hidden DAG only because it is hidden. This comes last, since it deletes."""
    own, wrong = names_of(site, OWN), []
    for route in sorted((each for each in routes if not each.startswith("GET")), key=lambda it: it.startswith("DEL")):
        address = route.split()[1] + "?dag_id_pattern=~" * (route == "PATCH /api/v1/dags")
        status, text = ask(site.member, route, address, own)
        wrong += [(route, each) for each in traces(text)[:1]]
        assert status == 200 or not route.endswith("/hitlDetails"), text
        # An earlier request may have ended the backfill, deleted the run or answered the question. No task is mapped.
        # The user has no token to revoke.
        may_fail = re.search("DELETE|backfills|map_index|required_actions|tokens", route) and status in (400, 404, 409)
        if not (status == 403 if re.fullmatch(BUILT_IN_ONLY, route) else status < 400 or may_fail):
            wrong.append((route, status, text[:200]))
    assert wrong == []
