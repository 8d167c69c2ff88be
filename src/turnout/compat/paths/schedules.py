"""Timetables, assets, deadlines, plugins, and tasks that deal with other DAGs."""

from turnout.compat.paths import Rows, authoring, providers

_TRIGGER = "operators.trigger_dagrun standard.operators.trigger_dagrun"
_EXTERNAL = "sensors.external_task sensors.external_task_sensor standard.sensors.external_task"
_BY_ASSETS = "timetables.assets timetables.datasets sdk.definitions.timetables.assets"
_ASSET_TRIGGERED = "AssetTriggeredTimetable DatasetTriggeredTimetable=AssetTriggeredTimetable"
_TRIGGERS = "CronTriggerTimetable DeltaTriggerTimetable MultipleCronTriggerTimetable"
_INTERVALS = "CronDataIntervalTimetable DeltaDataIntervalTimetable"
_ASSETS = "Asset AssetAlias AssetAll AssetAny AssetWatcher"
_DEADLINE = "sdk.definitions.deadline"
_REFERENCES = "AssetNameRef AssetRef AssetUriRef"
_DATASETS = "Dataset DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny"

_OWN_ROWS: Rows = [
    ("airflow", "assets.declarations", "Asset Dataset"),
    ("sdk", "assets.declarations", f"{_ASSETS} Metadata"),
    ("sdk sdk.definitions.asset.decorators", "decorators.asset", "asset"),
    (f"sdk {_DEADLINE}", "notify.deadlines", "BaseDeadlineReference DeadlineAlert DeadlineReference"),
    (_DEADLINE, "notify.deadlines", "REFERENCE_TYPE_FIELD VariableInterval deadline_reference"),
    (_DEADLINE, "notify.deadlines", "DagRunLogicalDateDeadline DagRunQueuedAtDeadline"),
    (_DEADLINE, "notify.deadlines", "AverageRuntimeDeadline FixedDatetimeDeadline"),
    ("models.deadline", "notify.deadlines", "ReferenceModels"),
    (f"sdk sdk.definitions.callback {_DEADLINE}", "notify.deadline_callbacks", "AsyncCallback SyncCallback"),
    (f"sdk.definitions.callback {_DEADLINE}", "notify.deadline_callbacks", "Callback"),
    ("sdk", "parsing_context", "get_parsing_context"),
    ("sdk", "timetables.assets", "AssetOrTimeSchedule"),
    ("sdk", "timetables.periodic", f"{_TRIGGERS} {_INTERVALS}"),
    ("sdk timetables.events sdk.definitions.timetables.events", "timetables.simple", "EventsTimetable"),
    ("timetables.base", "timetables.base", "DagRunInfo DataInterval TimeRestriction Timetable"),
    ("timetables._cron", "timetables.periodic", "CronMixin"),
    ("timetables.trigger sdk.definitions.timetables.trigger", "timetables.periodic", _TRIGGERS),
    ("timetables.interval sdk.definitions.timetables.interval", "timetables.periodic", _INTERVALS),
    ("timetables.simple", "timetables.simple", "ContinuousTimetable NullTimetable OnceTimetable"),
    ("sdk.definitions.timetables.simple", "timetables.simple", "ContinuousTimetable NullTimetable OnceTimetable"),
    (f"timetables.simple {_BY_ASSETS}", "timetables.assets", _ASSET_TRIGGERED),
    (_BY_ASSETS, "timetables.assets", "AssetOrTimeSchedule DatasetOrTimeSchedule=AssetOrTimeSchedule"),
    ("utils.dates", "turnout.core.ticks", "cron_presets=PRESETS"),
    ("datasets", "assets.declarations", f"{_DATASETS} BaseDataset=BaseAsset"),
    ("models.dataset", "assets.declarations", "Dataset"),
    ("sdk.definitions.asset", "assets.declarations", f"{_ASSETS} {_REFERENCES} BaseAsset Dataset Model"),
    ("datasets.metadata sdk.definitions.asset.metadata", "assets.declarations", "Metadata"),
    ("utils.context sdk.execution_time.context", "assets.inlets", "InletEventsAccessors=InletEvents"),
    ("utils.context sdk.execution_time.context", "assets.outlets", "OutletEventAccessors=OutletEvents"),
    (f"operators operators.dagrun_operator {_TRIGGER}", "operators.trigger_dagrun", "TriggerDagRunOperator"),
    (_TRIGGER, "operators.trigger_dagrun", "XCOM_LOGICAL_DATE_ISO XCOM_RUN_ID"),
    (_TRIGGER, "runtime.other_dags", "DagIsPaused"),
    (f"sensors operators.sensors {_EXTERNAL}", "sensors.external_task", "ExternalTaskSensor"),
    (f"sensors operators.sensors {_EXTERNAL}", "operators.external_marker", "ExternalTaskMarker"),
    ("triggers.external_task", "triggers.external_task", "DagStateTrigger WorkflowTrigger"),
    ("standard.triggers.external_task", "triggers.external_task", "DagStateTrigger WorkflowTrigger"),
    ("operators.subdag", "operators.subdag", "SkippedStatePropagationOptions SubDagOperator SubDagTrigger"),
    ("operators.subdag_operator", "operators.subdag", "SkippedStatePropagationOptions SubDagOperator SubDagTrigger"),
    ("standard.triggers.file", "triggers.directory", "DirectoryFileDeleteTrigger"),
    ("standard.exceptions", "runtime.other_dags", "DuplicateStateError ExternalDagFailedError"),
    ("standard.exceptions", "runtime.other_dags", "ExternalDagNotFoundError ExternalTaskFailedError"),
    ("standard.exceptions", "runtime.other_dags", "ExternalTaskGroupFailedError ExternalTaskGroupNotFoundError"),
    ("standard.exceptions", "runtime.other_dags", "ExternalTaskNotFoundError AirflowExternalTaskSensorException"),
    ("plugins_manager sdk.plugins_manager", "extensions.plugins", "AirflowPlugin"),
    ("utils.dag_parsing_context", "parsing_context", "AirflowParsingContext get_parsing_context"),
    ("sdk.definitions.context", "parsing_context", "AirflowParsingContext get_parsing_context"),
]

# Files that are meant for both Airflow 2 and 3 take the names of `airflow.sdk` from here.
_BOTH_VERSIONS = "providers.common.compat.sdk"
_MIRRORED = {
    "sdk": _BOTH_VERSIONS,
    "sdk.exceptions": _BOTH_VERSIONS,
    "sdk.plugins_manager": _BOTH_VERSIONS,
    "sdk.timezone": f"{_BOTH_VERSIONS}.timezone",
}

ROWS: Rows = _OWN_ROWS + [
    (_MIRRORED[path], module, names)
    for paths, module, names in [*authoring.ROWS, *providers.ROWS, *_OWN_ROWS]
    for path in paths.split()
    if path in _MIRRORED
]
