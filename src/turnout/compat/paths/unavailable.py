"""Names that cannot work in Turnout, and that files import all the same.

A row has Airflow modules, their names, and sentences that say why and what to do instead. `turnout check` shows those
with the line that imports the name, and using the name raises an error that has them.

- `Name` can be subclassed and used in annotations. Calling it raises.
- `Name()` can also be called, as a file does to declare something. Using the result raises.
- `@name` decorates, with or without arguments. Calling the decorated function raises.
- `<Name>` is a model in sdk/models/history.py. A query can be built from it, and running that raises.
"""

_WEB = "Turnout's web server runs no plugins. Serve the page from your own application, which can call the REST API."
_ACCESS = "Turnout has its own users and roles: see `turnout users`."
_EXECUTORS = "Turnout runs tasks itself, or on Celery workers. For a pod of its own, use KubernetesPodOperator."
_JOBS = "Turnout keeps no table of jobs. `turnout jobs check` says whether a scheduler is alive."
_LOGS = "Turnout writes task logs itself. To keep them elsewhere, set [logging] remote_base_log_folder."
_SLA_MISSES = "sla_miss_callback is given each miss, and `turnout why` shows those of a run."
_LISTENERS = "Only Turnout calls listeners. List yours in the `listeners` of a plugin."
_SERIALIZED = "Turnout stores DAGs in a form of its own. Load them with DagBag, or ask the REST API."
_COMMANDS = "Airflow's commands are not there as functions. Run the `turnout` command, or ask the REST API."
_RENDERED = "Each try stores its own. Read `rendered_fields` in the REST API."
_DATABASE = "Airflow's tables are only in a session. Use settings.engine or settings.Session."
_RULES = "What a task waits for cannot be extended. Use a trigger rule, a sensor or a short circuit."

ROWS: list[tuple[str, str, str]] = [
    ("www.app", "@csrf cached_app create_app", _WEB),
    ("www.auth", "@has_access @has_access_dag @has_access_view @has_access_configuration", _WEB),
    ("www.decorators", "@action_logging @gzipped", _WEB),
    ("www.views", "AirflowBaseView() AirflowModelView() Airflow DagRunModelView TaskInstanceModelView", _WEB),
    ("www.utils", "UIAlert() CustomSQLAInterface() wrapped_markdown", _WEB),
    ("utils.airflow_flask_app", "AirflowApp get_airflow_app", _WEB),
    ("api_connexion.security", "@requires_access @requires_access_dag @requires_access_custom_view", _WEB),
    ("api_fastapi.core_api.security", "GetUserDep get_user @requires_access_dag @requires_access_view", _WEB),
    ("api_fastapi.app www.extensions.init_auth_manager", "get_auth_manager", _ACCESS),
    ("www.security", "AirflowSecurityManager", _ACCESS),
    ("www.security_manager", "AirflowSecurityManagerV2", _ACCESS),
    ("auth.managers.models.resource_details", "AccessView DagAccessEntity DagDetails", _ACCESS),
    ("api_fastapi.auth.managers.models.resource_details", "AccessView DagAccessEntity DagDetails", _ACCESS),
    ("auth.managers.models.base_user api_fastapi.auth.managers.models.base_user", "BaseUser", _ACCESS),
    ("executors.base_executor", "BaseExecutor", _EXECUTORS),
    ("executors.executor_loader", "ExecutorLoader", _EXECUTORS),
    ("executors.celery_executor", "CeleryExecutor()", _EXECUTORS),
    ("executors.debug_executor", "DebugExecutor()", _EXECUTORS),
    ("executors.kubernetes_executor", "KubernetesExecutor()", _EXECUTORS),
    ("executors.local_executor", "LocalExecutor()", _EXECUTORS),
    ("executors.sequential_executor", "SequentialExecutor()", _EXECUTORS),
    ("jobs jobs.base_job", "<BaseJob>", _JOBS),
    ("jobs.job", "<Job> run_job", _JOBS),
    ("models models.slamiss", "<SlaMiss>", _SLA_MISSES),
    ("models models.taskreschedule", "<TaskReschedule>", "Pokes are only counted: see task_reschedule_count."),
    ("models models.renderedtifields", "<RenderedTaskInstanceFields>", _RENDERED),
    ("models.base", "Base metadata", "A session has only Airflow's tables. Keep your own in a database of yours."),
    ("settings", "SQL_ALCHEMY_CONN", _DATABASE),
    ("utils.db", "resetdb", "Give the tests a home of their own, with TURNOUT_HOME, or run `turnout db reset`."),
    ("jobs.backfill_job_runner", "BackfillJobRunner", _JOBS),
    ("jobs.local_task_job_runner", "LocalTaskJobRunner", _JOBS),
    ("jobs.scheduler_job_runner", "SchedulerJobRunner", _JOBS),
    ("jobs.triggerer_job_runner", "TriggererJobRunner", _JOBS),
    ("config_templates.airflow_local_settings", "DEFAULT_LOGGING_CONFIG", _LOGS),
    ("utils.log.file_processor_handler", "FileProcessorHandler", _LOGS),
    ("utils.log.file_task_handler", "FileTaskHandler", _LOGS),
    ("utils.log.log_reader", "TaskLogReader", "Read the file at ti.log_filepath, or ask the REST API."),
    ("listeners.listener", "get_listener_manager", _LISTENERS),
    ("serialization.serialized_objects", "BaseSerialization SerializedBaseOperator SerializedDAG", _SERIALIZED),
    ("serialization.definitions.mappedoperator", "SerializedMappedOperator", _SERIALIZED),
    ("models.serialized_dag", "SerializedDagModel", _SERIALIZED),
    ("security.kerberos", "renew_from_kt", "Turnout renews no Kerberos tickets. Run kinit or k5start beside it."),
    ("cli.cli_parser", "get_parser", _COMMANDS),
    ("api.common.delete_dag", "delete_dag", _COMMANDS),
    ("utils.db_cleanup", "run_cleanup", "Run `turnout db clean`, as in a BashOperator."),
    ("models.crypto", "get_fernet", "Secrets are encrypted as they are stored, and decrypted as they are read."),
    ("models.dagcode", "DagCode", "Read the file at DagModel.fileloc, or ask the REST API."),
    ("models.trigger", "Trigger", "A deferral is part of its task instance, whose state is `deferred`."),
    ("task.priority_strategy", "PriorityWeightStrategy", "Set priority_weight, or use task_instance_mutation_hook."),
    ("lineage.backend", "LineageBackend", "Lineage goes to no backend. Use the OpenLineage provider."),
    ("www.fab_security.manager", "BaseSecurityManager", _ACCESS),
    ("ti_deps.deps.base_ti_dep", "BaseTIDep", _RULES),
    ("ti_deps.dep_context", "DepContext", _RULES),
]
