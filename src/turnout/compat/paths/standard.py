"""The standard provider's operators, sensors and triggers, beyond those that every DAG uses."""

from turnout.compat.paths import Rows

_PYTHON = "operators.python operators.python_operator standard.operators.python"
_HITL_ERRORS = "HITLRejectException HITLTimeoutError HITLTriggerEventError"
_TIME_DELTA = "sensors.time_delta sensors.time_delta_sensor standard.sensors.time_delta"

ROWS: Rows = [
    ("operators.datetime standard.operators.datetime", "operators.calendar_branches", "BranchDateTimeOperator"),
    ("operators.weekday standard.operators.weekday", "operators.calendar_branches", "BranchDayOfWeekOperator"),
    ("operators.weekday standard.operators.weekday", "weekday", "WeekDay"),
    ("operators.latest_only operators.latest_only_operator", "operators.calendar_branches", "LatestOnlyOperator"),
    ("operators standard.operators.latest_only", "operators.calendar_branches", "LatestOnlyOperator"),
    ("operators.smooth standard.operators.smooth", "operators.empty", "SmoothOperator"),
    (_PYTHON, "interpreters.virtualenv", "is_venv_installed"),
    (_PYTHON, "operators.external_python", "ExternalPythonOperator BranchExternalPythonOperator"),
    (_PYTHON, "operators.virtualenv", "PythonVirtualenvOperator BranchPythonVirtualenvOperator"),
    ("utils.python_virtualenv standard.utils.python_virtualenv", "interpreters.virtualenv", "prepare_virtualenv"),
    ("utils.log.colored_log", "utils.logging_mixin", "CustomTTYColoredFormatter"),
    ("standard.exceptions", "exceptions", "AirflowException"),
    ("standard.exceptions", "operators.hitl", _HITL_ERRORS),
    ("standard.operators.hitl", "operators.hitl", "HITLOperator ApprovalOperator HITLBranchOperator HITLEntryOperator"),
    ("standard.operators.hitl", "operators.hitl", _HITL_ERRORS),
    ("sdk.execution_time.hitl", "operators.hitl", "HITLUser"),
    ("standard.sensors.asset", "sensors.asset", "AssetEventSensor DataIntervalEnd DataIntervalStart LogicalDate"),
    ("standard.sensors.asset", "sensors.asset", "RunAfter RunStart"),
    ("sensors.bash contrib.sensors.bash_sensor standard.sensors.bash", "sensors.bash", "BashSensor"),
    ("sensors.date_time sensors.date_time_sensor", "sensors.temporal", "DateTimeSensor DateTimeSensorAsync"),
    ("standard.sensors.date_time", "sensors.temporal", "DateTimeSensor DateTimeSensorAsync"),
    ("sensors.filesystem contrib.sensors.file_sensor standard.sensors.filesystem", "sensors.filesystem", "FileSensor"),
    ("hooks.filesystem contrib.hooks.fs_hook standard.hooks.filesystem", "sensors.filesystem", "FSHook"),
    ("sensors.time_sensor standard.sensors.time", "sensors.temporal", "TimeSensor TimeSensorAsync"),
    (_TIME_DELTA, "sensors.temporal", "TimeDeltaSensor TimeDeltaSensorAsync WaitSensor"),
    ("sensors operators.sensors", "sensors.temporal", "TimeSensor TimeDeltaSensor"),
    ("sensors.weekday contrib.sensors.weekday_sensor standard.sensors.weekday", "sensors.temporal", "DayOfWeekSensor"),
    ("sensors.weekday contrib.sensors.weekday_sensor standard.sensors.weekday", "weekday", "WeekDay"),
    ("triggers.file standard.triggers.file", "triggers.file", "FileTrigger FileDeleteTrigger"),
    ("triggers.temporal standard.triggers.temporal", "triggers.temporal", "DateTimeTrigger TimeDeltaTrigger"),
    ("triggers.testing", "triggers.testing", "SuccessTrigger FailureTrigger"),
    ("utils.weekday contrib.utils.weekday standard.utils.weekday", "weekday", "WeekDay"),
]
