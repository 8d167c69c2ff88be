import asyncio
import random

import pytest
from airflow.datasets import Dataset, DatasetAlias
from airflow.exceptions import AirflowNotFoundException
from airflow.models import DagBag
from airflow.operators.empty import EmptyOperator
from airflow.providers.standard.triggers.file import DirectoryFileDeleteTrigger
from airflow.sdk import DAG, Asset, AssetAlias, AssetWatcher, CronTriggerTimetable, Metadata, task
from airflow.timetables.datasets import DatasetOrTimeSchedule

from turnout.core import timetables
from turnout.core.assets import Alias, AssetEvent, AssetEventRecord, AssetSpec, ByName, ByUri, is_met
from turnout.core.states import TaskKey
from turnout.core.task_requests import FindAsset, FindAssetEvents, FindRuns, ListTriggeringEvents
from turnout.sdk.assets.outlets import emitted
from turnout.sdk.runtime.serialization import decode, find_class

ORDERS = Asset("orders", "s3://lake/orders")
ORDERS_SPEC = AssetSpec("orders", "s3://lake/orders")


def update(name):
    return AssetEvent(AssetSpec(name, name))


def random_condition(rng, depth):
    """An expression over assets, and the same as a function of the updated names."""
    if depth == 0 or rng.random() < 0.2:
        name = rng.choice("abcde")
        return rng.choice([Asset(name), Asset.ref(name=name), Asset.ref(uri=name)]), lambda names: name in names
    (left, left_holds), (right, right_holds) = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
    if rng.random() < 0.5:
        return left & right, lambda names: left_holds(names) and right_holds(names)
    return left | right, lambda names: left_holds(names) or right_holds(names)


def test_a_stored_condition_means_what_its_expression_says(stored):
    rng = random.Random(0)
    for _ in range(200):
        expression, holds = random_condition(rng, 4)
        names = rng.sample("abcde", rng.randint(0, 5))
        assert is_met(stored(DAG("d", schedule=expression)).asset_condition, [*map(update, names)]) == holds(names)


def test_a_list_waits_for_all(stored):
    graph = stored(DAG("d", schedule=[Dataset("a"), DatasetAlias("latest")]))
    through_alias = AssetEvent(ORDERS_SPEC, aliases=("latest",))
    assert not is_met(graph.asset_condition, [update("a"), AssetEvent(ORDERS_SPEC)])
    assert is_met(graph.asset_condition, [update("a"), through_alias])
    assert (graph.schedule, graph.paused_at_creation) == (timetables.Never(), True)


def test_assets_or_time_keeps_both(stored):
    schedule = DatasetOrTimeSchedule(timetable=CronTriggerTimetable("@daily", timezone="UTC"), datasets=ORDERS)
    graph = stored(DAG("d", schedule=schedule))
    assert (timetables.summary(graph.schedule), graph.asset_condition) == ("0 0 * * *", ORDERS_SPEC)


def test_a_uri_has_one_spelling_and_keeps_no_password():
    asset = Asset("S3://me:secret@lake/orders/?b=2&a=1#part")
    assert asset == Dataset("s3://lake/orders?a=1&b=2", {"owner": "me"})
    assert "secret" not in repr(asset)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (Asset, "a name or a uri"),
        (lambda: Asset(" "), "not blank"),
        (lambda: Asset("airflow://x"), "reserved"),
        (lambda: ORDERS & "s3://x", r"Write Asset\('s3://x'\)"),
        (lambda: Asset.ref(name="a", uri="b"), "either a name or a uri"),
        (lambda: AssetWatcher("w", print), "needs a trigger"),
    ],
)
def test_a_bad_declaration_says_how_to_fix_it(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()


def test_a_stored_watcher_can_be_built_again_and_run(stored, tmp_path):
    watcher = AssetWatcher("flag", DirectoryFileDeleteTrigger(directory=tmp_path, filename="ready"))
    [kept] = stored(DAG("d", schedule=Asset("a", watchers=[watcher]))).asset_condition.watchers
    trigger = find_class(*kept.trigger.split(":"))(**decode(kept.trigger_kwargs))
    flag = tmp_path / "ready"
    flag.touch()

    async def payloads():
        return [event.payload async for event in trigger.run()]

    assert asyncio.run(payloads()) == [{"filepath": str(flag)}]
    assert not flag.exists()


def test_outlets_are_in_the_graph_and_other_lineage_is_not(stored):
    with DAG("d") as dag:
        EmptyOperator(task_id="t", inlets=Asset.ref(name="raw"), outlets=[ORDERS, AssetAlias("latest"), object()])
    [spec] = stored(dag).tasks
    assert (spec.inlets, spec.outlets) == ((ByName("raw"),), (ORDERS_SPEC, Alias("latest")))


@pytest.fixture
def emits(context_of):
    def run(function, outlets):
        with DAG("d") as dag:
            task(function, outlets=outlets)()
        context = context_of(dag)
        context["task"].execute(context)
        return [(event.asset.uri, decode(event.extra), event.aliases) for event in emitted(context)]

    return run


@pytest.mark.parametrize("key", [ORDERS, Asset.ref(name="orders"), "s3://lake/orders/"])
def test_extra_goes_with_the_update(emits, key):
    def sets(outlet_events):
        outlet_events[key].extra = {"rows": 3}
        outlet_events[Asset("no outlet")].extra = {"rows": 4}

    def yields():
        yield Metadata(key, {"rows": 3})

    expected = [(ORDERS.uri, {"rows": 3}, ()), ("quiet", {}, ())]
    assert emits(sets, [ORDERS, Asset("quiet")]) == emits(yields, [ORDERS, Asset("quiet")]) == expected


def test_an_alias_updates_only_what_is_added_to_it(emits):
    def adds(outlet_events):
        outlet_events[AssetAlias("one")].add(ORDERS, {"rows": 3})
        yield Metadata(ORDERS, {"rows": 3}, alias=AssetAlias("two"))
        yield Metadata(ORDERS, {"rows": 4}, alias="two")

    assert emits(adds, [AssetAlias("one"), AssetAlias("two"), AssetAlias("unused")]) == [
        (ORDERS.uri, {"rows": 3}, ("one", "two")),
        (ORDERS.uri, {"rows": 4}, ("two",)),
    ]


def test_a_reference_among_outlets_is_looked_up(emits, scheduler):
    scheduler.handlers[FindAsset] = lambda request: ORDERS_SPEC if request.reference == ByName("orders") else None

    def nothing():
        pass

    assert emits(nothing, [Asset.ref(name="orders")]) == [(ORDERS.uri, {}, ())]
    with pytest.raises(AirflowNotFoundException, match="No DAG declares an asset named 'odrers'"):
        emits(nothing, [Asset.ref(name="odrers")])


RECORDS = [
    AssetEventRecord(AssetEvent(ORDERS_SPEC, '{"rows": 1}'), 10.0),
    AssetEventRecord(AssetEvent(ORDERS_SPEC, '{"rows": 2}', ("latest",)), 20.0, "producer", "run", TaskKey("load")),
]


@pytest.fixture
def consumer():
    with DAG("d") as dag:
        EmptyOperator(task_id="t", inlets=[ORDERS])
    return dag


def test_inlet_events_are_fetched_when_looked_at(consumer, context_of, scheduler):
    scheduler.handlers[FindAssetEvents] = lambda _: RECORDS
    inlet_events = context_of(consumer)["inlet_events"]
    narrowed = inlet_events[0].after("1970-01-01T00:00:05Z").ascending(False).limit(2)
    assert not scheduler.requests
    assert len(narrowed) == 2
    assert scheduler.requests == [FindAssetEvents(ByUri(ORDERS.uri), after=5.0, newest_first=True, limit=2)]
    latest = inlet_events[ORDERS][-1]
    assert (latest.extra, latest.asset, latest.source_task_id) == ({"rows": 2}, ORDERS, "load")


def test_triggering_events_have_the_keys_of_each_version(consumer, context_of, scheduler, run_record):
    scheduler.handlers = {
        ListTriggeringEvents: lambda _: RECORDS,
        FindRuns: lambda request: [run_record(request.dag_id)],
    }
    context = context_of(consumer, run_type="asset_triggered")
    events = context["triggering_asset_events"]
    assert (list(events), list(context["triggering_dataset_events"])) == ([ORDERS], [ORDERS.uri])
    assert [event.extra["rows"] for event in events[ORDERS]] == [1, 2]
    assert [event.source_dag_run.dag_id for event in events[AssetAlias("latest")]] == ["producer"]
    assert not context_of(consumer)["triggering_asset_events"]


DECORATED = """
from airflow.sdk import Asset, Metadata, asset, task

@asset(schedule="@daily", uri="s3://lake/raw")
def raw():
    pass

@asset(schedule=raw)
def clean(self, raw, orders, context):
    yield Metadata(self, {"from": [raw.uri, orders.uri]})
    return context["ds"]

@asset.multi(schedule=None, outlets=[Asset("a"), Asset("b")], dag_id="both")
@task(retries=2)
def split():
    pass
"""


def test_each_asset_function_is_a_dag(tmp_path, stored, context_of, scheduler):
    (tmp_path / "dag.py").write_text(DECORATED)
    dags = DagBag(tmp_path / "dag.py").dags
    assert list(dags) == ["raw", "clean", "both"]
    assert stored(dags["clean"]).asset_condition == stored(dags["raw"]).tasks[0].outlets[0]
    [split] = stored(dags["both"]).tasks
    assert ([outlet.name for outlet in split.outlets], split.retry.times) == (["a", "b"], 2)

    scheduler.handlers[FindAsset] = lambda _: ORDERS_SPEC
    context = context_of(dags["clean"])
    assert context["task"].execute(context) == "1970-01-01"
    assert [decode(event.extra) for event in emitted(context)] == [{"from": ["s3://lake/raw", ORDERS.uri]}]
