"""DAGs, tasks and what they are built from."""

from turnout.compat.paths import Rows

_DECORATORS = {"decorators.dag": "dag", "decorators.task": "task setup teardown", "decorators.task_group": "task_group"}
_CHAINS = {"definition.dependencies": "chain chain_linear cross_downstream"}
_SENSOR = {"sensors.base": "BaseSensorOperator PokeReturnValue"}
_STATES = {"states": "State TaskInstanceState", "turnout.core.states": "DagRunState=RunState"}
_DEFAULTS = {
    "definition.operator_defaults": "DEFAULT_OWNER DEFAULT_POOL_NAME DEFAULT_POOL_SLOTS DEFAULT_PRIORITY_WEIGHT "
    "DEFAULT_QUEUE DEFAULT_RETRIES DEFAULT_RETRY_DELAY DEFAULT_TRIGGER_RULE DEFAULT_WEIGHT_RULE"
}
# By Airflow's module: the variant of @task, our module for its operator, and the operator's name there and here.
_VARIANTS = {
    "python": ("python", "operators", "_PythonDecoratedOperator", "PythonTask"),
    "branch_python": ("branch", "operators", "_BranchPythonDecoratedOperator", "BranchTask"),
    "short_circuit": ("short_circuit", "operators", "_ShortCircuitDecoratedOperator", "ShortCircuitTask"),
    "sensor": ("sensor", "operators", "DecoratedSensorOperator", "SensorTask"),
    "bash": ("bash", "bash", "_BashDecoratedOperator", "BashTask"),
    "python_virtualenv": ("virtualenv", "other_python", "_PythonVirtualenvDecoratedOperator", "VirtualenvTask"),
    "branch_virtualenv": (
        "branch_virtualenv",
        "other_python",
        "_BranchPythonVirtualenvDecoratedOperator",
        "BranchVirtualenvTask",
    ),
    "external_python": ("external_python", "other_python", "_PythonExternalDecoratedOperator", "ExternalPythonTask"),
    "branch_external_python": (
        "branch_external_python",
        "other_python",
        "_BranchExternalPythonDecoratedOperator",
        "BranchExternalPythonTask",
    ),
}

ROWS: Rows = [
    (
        "airflow",
        {
            "definition.dag": "DAG",
            "exceptions": "AirflowException",
            "definition.xcom_arg": "XComArg",
            "version": "__version__",
        },
    ),
    ("version", {"version": "version=__version__"}),
    (
        "sdk",
        {
            **_DECORATORS,
            **_SENSOR,
            "definition.base_operator": "BaseOperator",
            "operators.branch": "BaseBranchOperator BranchMixIn SkipMixin",
            "configuration": "conf",
            "runtime.context": "Context get_current_context",
            "definition.dag": "DAG",
            "definition.dependencies": "chain chain_linear cross_downstream EdgeModifier Label",
            "extensions.links": "BaseOperatorLink",
            "notify.notifier": "BaseNotifier",
            "definition.params": "Param ParamsDict",
            "states": "TaskInstanceState WeightRule",
            "definition.task_group": "TaskGroup",
            "task_instance": "TaskInstance",
            "templates.template_fields": "literal",
            "turnout.core.rules": "TriggerRule",
            "turnout.core.states": "DagRunState=RunState",
            "runtime.variable": "Variable",
            "definition.xcom_arg": "XComArg",
        },
    ),
    (
        "models",
        {
            "definition.base_operator": "BaseOperator Operator=BaseOperator",
            "operators.branch": "SkipMixin",
            "definition.dag": "DAG",
            "definition.dag_bag": "DagBag",
            "runtime.dag_run": "DagRun",
            "extensions.links": "BaseOperatorLink",
            "definition.mapped_operator": "MappedOperator",
            "definition.params": "Param",
            "task_instance": "TaskInstance",
            "runtime.variable": "Variable",
        },
    ),
    ("models.dag sdk.definitions.dag", {"definition.dag": "DAG", "decorators.dag": "dag"}),
    ("models.dagbag dag_processing.dagbag", {"definition.dag_bag": "DagBag"}),
    ("models.dagrun", {"runtime.dag_run": "DagRun"}),
    (
        "models.taskinstance models.taskinstancekey",
        {"task_instance": "TaskInstance TaskInstanceKey", "runtime.context": "Context"},
    ),
    ("sdk.execution_time.task_runner", {"task_instance": "RuntimeTaskInstance=TaskInstance"}),
    (
        "sdk.types",
        {"task_instance": "RuntimeTaskInstanceProtocol=TaskInstance", "runtime.dag_run": "DagRunProtocol=DagRun"},
    ),
    (
        "models.baseoperator sdk.bases.operator",
        {
            **_CHAINS,
            "definition.base_operator": "BaseOperator",
            "definition.mapped_operator": "OperatorPartial",
            "extensions.links": "BaseOperatorLink",
        },
    ),
    ("models.baseoperatorlink sdk.bases.operatorlink", {"extensions.links": "BaseOperatorLink"}),
    (
        "models.mappedoperator sdk.definitions.mappedoperator",
        {"definition.mapped_operator": "MappedOperator OperatorPartial"},
    ),
    ("models.param sdk.definitions.param", {"definition.params": "Param ParamsDict DagParam"}),
    ("models.variable sdk.definitions.variable", {"runtime.variable": "Variable"}),
    (
        "models.xcom_arg sdk.definitions.xcom_arg",
        {"definition.xcom_arg": "XComArg PlainXComArg ConcatXComArg MapXComArg ZipXComArg"},
    ),
    ("models.xcom utils.xcom", {"turnout.core.values": "XCOM_RETURN_KEY=RETURN_KEY"}),
    ("models.skipmixin sdk.bases.skipmixin standard.utils.skipmixin", {"operators.branch": "SkipMixin"}),
    ("models.taskmixin sdk.definitions._internal.mixins", {"definition.dependencies": "DependencyMixin"}),
    ("models.taskmixin sdk.definitions._internal.node", {"definition.task_node": "DAGNode"}),
    (
        "models.abstractoperator sdk.definitions._internal.abstractoperator",
        {"definition.base_operator": "AbstractOperator=BaseOperator", **_DEFAULTS},
    ),
    ("models.baseoperator sdk.bases.operator", _DEFAULTS),
    ("models.operator sdk.types", {"definition.base_operator": "Operator=BaseOperator"}),
    ("models.base", {"definition.ids": "ID_LEN=MAX_ID_LENGTH"}),
    ("sdk sdk.io sdk.io.path io io.path", {"turnout.compat.object_storage": "ObjectStoragePath"}),
    ("sdk.io sdk.io.fs io", {"io.stores": "get_fs has_fs"}),
    ("sdk.io sdk.io.store io io.store", {"io.stores": "attach ObjectStore"}),
    ("sdk.io sdk.io.typedef io.typedef", {"io.stores": "Properties"}),
    ("lineage.entities", {"lineage_entities": "Column File Table Tag User"}),
    (
        "sdk sdk.definitions.retry_policy",
        {"retry_policies": "ExceptionRetryPolicy RetryAction RetryDecision RetryPolicy RetryRule"},
    ),
    ("decorators sdk.definitions.decorators", {**_DECORATORS, "decorators.base": "TaskDecorator"}),
    *(
        row
        for module, (variant, holder, theirs, ours) in _VARIANTS.items()
        for row in [
            (
                f"decorators decorators.{module} standard.decorators.{module}",
                {"decorators.factories": f"{variant}_task"},
            ),
            (f"decorators.{module} standard.decorators.{module}", {f"decorators.{holder}": f"{theirs}={ours}"}),
        ]
    ),
    (
        "decorators decorators.condition sdk.definitions.decorators.condition",
        {"decorators.factories": "run_if skip_if"},
    ),
    (
        "decorators decorators.setup_teardown sdk.definitions.decorators.setup_teardown",
        {"decorators.task": "setup_task=setup teardown_task=teardown"},
    ),
    (
        "decorators.base sdk.bases.decorator",
        {"decorators.base": "DecoratedOperator TaskDecorator task_decorator_factory"},
    ),
    ("decorators.task_group sdk.definitions.decorators.task_group", {"decorators.task_group": "task_group"}),
    ("exceptions sdk.exceptions", {"exceptions": "*"}),
    ("sdk._shared.configuration.exceptions", {"exceptions": "AirflowConfigException"}),
    ("configuration sdk.configuration", {"configuration": "conf AIRFLOW_HOME"}),
    ("settings", {"configuration": "conf AIRFLOW_HOME DAGS_FOLDER PLUGINS_FOLDER TIMEZONE"}),
    ("macros sdk.macros sdk.execution_time.macros sdk.definitions.macros", {"templates.macros": "*"}),
    ("notifications.basenotifier sdk.bases.notifier", {"notify.notifier": "BaseNotifier"}),
    ("sensors.base sdk.bases.sensor", {"sensors.base": "BaseSensorOperator PokeReturnValue poke_mode_only"}),
    ("sensors sensors.base_sensor_operator operators.sensors", {"sensors.base": "BaseSensorOperator"}),
    ("triggers.base", {"triggers.base": "*"}),
    ("operators", {"definition.base_operator": "BaseOperator"}),
    (
        "operators.branch operators.branch_operator sdk.bases.branch standard.operators.branch",
        {"operators.branch": "BaseBranchOperator BranchMixIn"},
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
            "runtime.context": "get_current_context",
        },
    ),
    ("operators.python", {"decorators.task": "task"}),
    ("sensors.python contrib.sensors.python_sensor standard.sensors.python", {"sensors.python": "PythonSensor"}),
    ("hooks.subprocess standard.hooks.subprocess", {"subprocesses": "SubprocessHook SubprocessResult"}),
    ("utils.context sdk.definitions.context", {"runtime.context": "Context get_current_context"}),
    ("utils.dag_cycle_tester", {"definition.dag": "check_cycle test_cycle=check_cycle"}),
    ("utils.dates", {"dates": "date_range datetime_to_nano days_ago parse_execution_date=parse"}),
    ("utils utils.decorators", {"utils.helpers": "apply_defaults"}),
    ("utils.edgemodifier sdk.definitions.edges", {"definition.dependencies": "EdgeModifier Label"}),
    (
        "utils.helpers",
        {
            **_CHAINS,
            "utils.helpers": "as_flattened_list as_tuple at_most_one chunks exactly_one is_container merge_dicts "
            "parse_template_string partition reduce_in_chunks render_template_to_string",
            "definition.ids": "validate_key",
        },
    ),
    ("utils.file", {"utils.file_helpers": "list_py_file_paths mkdirs TemporaryDirectory"}),
    ("utils.log.logging_mixin", {"utils.logging_mixin": "LoggingMixin"}),
    ("utils.module_loading sdk.module_loading", {"utils.helpers": "import_string"}),
    (
        "utils.operator_helpers",
        {"runtime.callables": "determine_kwargs make_kwargs_callable", "runtime.context": "context_to_airflow_vars"},
    ),
    ("sdk.execution_time.context", {"runtime.context": "context_to_airflow_vars"}),
    (
        "utils.operator_helpers sdk.execution_time.context",
        {"utils.operator_helpers": "AIRFLOW_VAR_NAME_FORMAT_MAPPING"},
    ),
    ("utils.operator_helpers sdk.bases.decorator", {"utils.operator_helpers": "KeywordParameters"}),
    ("utils.state", _STATES),
    ("utils.task_group sdk.definitions.taskgroup", {"definition.task_group": "TaskGroup MappedTaskGroup"}),
    ("utils.template sdk.definitions.template", {"templates.template_fields": "literal"}),
    (
        "utils.timezone sdk.timezone",
        {
            "dates": "coerce_datetime convert_to_utc datetime=aware_datetime from_timestamp is_localized is_naive "
            "make_aware make_naive parse parse_timezone td_format utc utc_epoch utcnow"
        },
    ),
    ("utils.trigger_rule task.trigger_rule", {"turnout.core.rules": "TriggerRule"}),
    ("utils.types", {"states": "ArgNotSet DagRunType NOTSET"}),
    ("utils.weight_rule task.weight_rule", {"states": "WeightRule"}),
]
