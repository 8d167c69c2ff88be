"""XComs, deferrals and asset watchers name a class by its module, so what a release has stored must keep resolving."""

import json
from datetime import timedelta

import pytest
from airflow.models import DagBag, Param
from airflow.secrets.local_filesystem import load_variables

from turnout.runner.task.task_runner import raised
from turnout.sdk.runtime.serialization import decode, encode, find_class

# Add to this, and never change or remove an entry.
STORED = {
    "airflow.io.path": "ObjectStoragePath",
    "airflow.io.store": "ObjectStore",
    "turnout.core.rules": "TriggerRule",
    "turnout.core.states": "RunState TaskKey TaskState",
    "turnout.sdk.assets.declarations": "Asset AssetAlias AssetNameRef AssetUriRef AssetWatcher Dataset Metadata Model",
    "turnout.sdk.dag_bag": "FileLoadStat",
    "turnout.sdk.lineage": "AssetLineageInfo ExtraLineageInfo HookLineage",
    "turnout.sdk.lineage_entities": "Column File Table Tag User",
    "turnout.sdk.operators.subdag": "SkippedStatePropagationOptions SubDagTrigger",
    "turnout.sdk.params": "Param",
    "turnout.sdk.parsing_context": "AirflowParsingContext",
    "turnout.sdk.providers": "DialectInfo HookInfo Provider",
    "turnout.sdk.retry_policies": "ExceptionRetryPolicy RetryAction RetryDecision RetryRule",
    "turnout.sdk.sensors.base": "PokeReturnValue",
    "turnout.sdk.states": "ArgNotSet DagRunType TaskInstanceState WeightRule",
    "turnout.sdk.subprocesses": "SubprocessResult",
    "turnout.sdk.task_instance": "TaskInstanceKey",
    "turnout.sdk.timetables.assets": "AssetOrTimeSchedule AssetTriggeredTimetable",
    "turnout.sdk.timetables.base": "DagRunInfo DataInterval TimeRestriction Timetable",
    "turnout.sdk.timetables.periodic": "CronDataIntervalTimetable CronMixin CronTriggerTimetable "
    "DeltaDataIntervalTimetable DeltaTriggerTimetable MultipleCronTriggerTimetable",
    "turnout.sdk.timetables.simple": "ContinuousTimetable EventsTimetable NullTimetable OnceTimetable",
    "turnout.sdk.triggers.base": "BaseEventTrigger BaseTrigger StartTriggerArgs TaskFailedEvent TaskSkippedEvent "
    "TaskSuccessEvent TriggerEvent",
    "turnout.sdk.triggers.directory": "DirectoryFileDeleteTrigger",
    "turnout.sdk.triggers.external_task": "DagStateTrigger TaskStateTrigger WorkflowTrigger",
    "turnout.sdk.triggers.file": "FileDeleteTrigger FileTrigger",
    "turnout.sdk.triggers.temporal": "DateTimeTrigger TimeDeltaTrigger",
    "turnout.sdk.triggers.testing": "FailureTrigger SuccessTrigger",
    "turnout.sdk.weekday": "WeekDay",
}


@pytest.mark.parametrize("module", STORED)
def test_a_stored_path_resolves(module):
    if module == "airflow.io.path":
        pytest.importorskip("upath")
    assert [find_class(module, name).__name__ for name in STORED[module].split()] == STORED[module].split()


def test_a_class_that_has_moved_is_stored_under_its_old_module(turnout):
    turnout.add_dag("dag = DAG('d')")
    stat = DagBag().dagbag_stats[0]._replace(duration=timedelta(seconds=1))
    assert json.loads(encode(stat))["cls"] == ["turnout.sdk.dag_bag", "FileLoadStat"]
    assert decode(encode(stat)) == stat
    assert json.loads(encode(Param(3)))["cls"] == ["turnout.sdk.params", "Param"]
    assert decode(encode(Param(3))).value == 3


def test_our_own_error_keeps_its_name_in_a_stored_reason(tmp_path):
    with pytest.raises(Exception, match="cannot be read") as caught:
        load_variables(tmp_path / "missing.json")
    assert "Refusal" in repr(raised(caught.value))
