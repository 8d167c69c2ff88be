"""DAGs, tasks and what they are built from."""

from turnout.compat.paths import Rows

_DECORATORS = {"decorators.dag": "dag", "decorators.task": "task setup teardown", "decorators.task_group": "task_group"}
_CHAINS = {"dependencies": "chain chain_linear cross_downstream"}
_SENSOR = {"sensors.base": "BaseSensorOperator PokeReturnValue"}
_STATES = {"states": "State TaskInstanceState", "turnout.core.states": "DagRunState=RunState"}

ROWS: Rows = [
    ("airflow", {"dag": "DAG", "exceptions": "AirflowException", "xcom_arg": "XComArg", "version": "__version__"}),
    ("version", {"version": "version=__version__"}),
    (
        "sdk",
        {
            **_DECORATORS,
            **_SENSOR,
            "base_operator": "BaseOperator",
            "branching": "BaseBranchOperator BranchMixIn SkipMixin",
            "configuration": "conf",
            "context": "Context get_current_context",
            "dag": "DAG",
            "dependencies": "chain chain_linear cross_downstream EdgeModifier Label",
            "links": "BaseOperatorLink",
            "notifier": "BaseNotifier",
            "params": "Param ParamsDict",
            "states": "TaskInstanceState WeightRule",
            "task_group": "TaskGroup",
            "task_instance": "TaskInstance",
            "templating": "literal",
            "turnout.core.rules": "TriggerRule",
            "turnout.core.states": "DagRunState=RunState",
            "variable": "Variable",
            "xcom_arg": "XComArg",
        },
    ),
    (
        "models",
        {
            "base_operator": "BaseOperator Operator=BaseOperator",
            "branching": "SkipMixin",
            "dag": "DAG",
            "dag_bag": "DagBag",
            "dag_run": "DagRun",
            "links": "BaseOperatorLink",
            "mapped_operator": "MappedOperator",
            "params": "Param",
            "task_instance": "TaskInstance",
            "variable": "Variable",
        },
    ),
    ("models.dag sdk.definitions.dag", {"dag": "DAG", "decorators.dag": "dag"}),
    ("models.dagbag dag_processing.dagbag", {"dag_bag": "DagBag"}),
    ("models.dagrun", {"dag_run": "DagRun"}),
    (
        "models.taskinstance models.taskinstancekey",
        {"task_instance": "TaskInstance TaskInstanceKey", "context": "Context"},
    ),
    ("sdk.execution_time.task_runner", {"task_instance": "RuntimeTaskInstance=TaskInstance"}),
    ("sdk.types", {"task_instance": "RuntimeTaskInstanceProtocol=TaskInstance", "dag_run": "DagRunProtocol=DagRun"}),
    (
        "models.baseoperator sdk.bases.operator",
        {**_CHAINS, "base_operator": "BaseOperator", "mapped_operator": "OperatorPartial", "links": "BaseOperatorLink"},
    ),
    ("models.baseoperatorlink sdk.bases.operatorlink", {"links": "BaseOperatorLink"}),
    ("models.mappedoperator sdk.definitions.mappedoperator", {"mapped_operator": "MappedOperator OperatorPartial"}),
    ("models.param sdk.definitions.param", {"params": "Param ParamsDict DagParam"}),
    ("models.variable sdk.definitions.variable", {"variable": "Variable"}),
    ("models.xcom_arg sdk.definitions.xcom_arg", {"xcom_arg": "XComArg PlainXComArg"}),
    ("models.xcom utils.xcom", {"turnout.core.values": "XCOM_RETURN_KEY=RETURN_KEY"}),
    ("models.skipmixin sdk.bases.skipmixin standard.utils.skipmixin", {"branching": "SkipMixin"}),
    ("models.taskmixin sdk.definitions._internal.mixins", {"dependencies": "DependencyMixin"}),
    ("decorators sdk.definitions.decorators", _DECORATORS),
    (
        "decorators.base sdk.bases.decorator",
        {"decorators.base": "DecoratedOperator TaskDecorator task_decorator_factory"},
    ),
    ("decorators.task_group sdk.definitions.decorators.task_group", {"decorators.task_group": "task_group"}),
    ("exceptions sdk.exceptions", {"exceptions": "*"}),
    ("configuration sdk.configuration", {"configuration": "conf AIRFLOW_HOME"}),
    ("settings", {"configuration": "conf AIRFLOW_HOME DAGS_FOLDER PLUGINS_FOLDER TIMEZONE"}),
    ("macros sdk.execution_time.macros sdk.definitions.macros", {"macros": "*"}),
    ("notifications.basenotifier sdk.bases.notifier", {"notifier": "BaseNotifier"}),
    ("sensors.base sdk.bases.sensor", {"sensors.base": "BaseSensorOperator PokeReturnValue poke_mode_only"}),
    ("sensors sensors.base_sensor_operator operators.sensors", {"sensors.base": "BaseSensorOperator"}),
    ("triggers.base", {"triggers.base": "*"}),
    ("operators", {"base_operator": "BaseOperator"}),
    (
        "operators.branch operators.branch_operator sdk.bases.branch standard.operators.branch",
        {"branching": "BaseBranchOperator BranchMixIn"},
    ),
    ("operators operators.bash operators.bash_operator standard.operators.bash", {"operators.bash": "BashOperator"}),
    (
        "operators operators.empty operators.dummy operators.dummy_operator standard.operators.empty",
        {"operators.empty": "EmptyOperator DummyOperator=EmptyOperator"},
    ),
    (
        "operators operators.python operators.python_operator standard.operators.python",
        {
            "operators.python": "PythonOperator BranchPythonOperator ShortCircuitOperator",
            "context": "get_current_context",
        },
    ),
    ("operators.python", {"decorators.task": "task"}),
    ("sensors.python contrib.sensors.python_sensor standard.sensors.python", {"sensors.python": "PythonSensor"}),
    ("hooks.subprocess standard.hooks.subprocess", {"subprocesses": "SubprocessHook SubprocessResult"}),
    ("utils.context sdk.definitions.context", {"context": "Context get_current_context"}),
    ("utils.dag_cycle_tester", {"dag": "check_cycle test_cycle=check_cycle"}),
    ("utils.dates", {"dates": "days_ago"}),
    ("utils utils.decorators", {"helpers": "apply_defaults"}),
    ("utils.edgemodifier sdk.definitions.edges", {"dependencies": "EdgeModifier Label"}),
    ("utils.helpers", {**_CHAINS, "helpers": "chunks exactly_one merge_dicts", "ids": "validate_key"}),
    ("utils.log.logging_mixin", {"logging_mixin": "LoggingMixin"}),
    ("utils.module_loading sdk.module_loading", {"helpers": "import_string"}),
    (
        "utils.operator_helpers",
        {"callables": "determine_kwargs make_kwargs_callable", "context": "context_to_airflow_vars"},
    ),
    ("sdk.execution_time.context", {"context": "context_to_airflow_vars"}),
    ("utils.state", _STATES),
    ("utils.task_group sdk.definitions.taskgroup", {"task_group": "TaskGroup MappedTaskGroup"}),
    ("utils.template sdk.definitions.template", {"templating": "literal"}),
    (
        "utils.timezone sdk.timezone",
        {
            "dates": "coerce_datetime convert_to_utc datetime=aware_datetime from_timestamp is_localized is_naive "
            "make_aware make_naive parse utc utcnow"
        },
    ),
    ("utils.trigger_rule task.trigger_rule", {"turnout.core.rules": "TriggerRule"}),
    ("utils.types", {"states": "ArgNotSet DagRunType NOTSET"}),
    ("utils.weight_rule task.weight_rule", {"states": "WeightRule"}),
]
