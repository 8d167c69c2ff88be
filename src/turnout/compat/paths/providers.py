"""What providers, and the DAG files that use them, import from Airflow itself."""

from turnout.compat.paths import Rows

_MASKING = {
    "turnout.secrets.masking": "mask_secret should_hide_value_for_key=is_sensitive",
    "turnout.secrets.redaction": "redact",
}

ROWS: Rows = [
    ("sdk sdk.bases.hook hooks hooks.base hooks.base_hook", {"extensions.hook": "BaseHook"}),
    ("sdk sdk.definitions.connection models models.connection", {"runtime.connection": "Connection"}),
    ("models models.xcom sdk.execution_time.xcom", {"runtime.xcom": "XCom"}),
    (
        "secrets secrets.base_secrets sdk.bases.secrets_backend",
        {"runtime.secrets_backends": "BaseSecretsBackend"},
    ),
    ("secrets.environment_variables", {"runtime.secrets_backends": "EnvironmentVariablesBackend"}),
    ("secrets.local_filesystem", {"runtime.secrets_backends": "LocalFilesystemBackend"}),
    ("sdk.log sdk.execution_time.secrets_masker utils.log.secrets_masker", _MASKING),
    ("providers_manager", {"extensions.providers": "ProvidersManager"}),
    ("sdk.providers_manager_runtime", {"extensions.providers": "ProvidersManagerTaskRuntime=ProvidersManager"}),
    ("lineage.hook sdk.lineage", {"lineage": "HookLineage HookLineageCollector get_hook_lineage_collector"}),
    ("stats sdk.observability.stats", {"extensions.provider_support": "Stats"}),
    ("utils.email", {"notify.mail": "build_mime_message get_email_address_list send_email send_email_smtp"}),
    ("operators.email operators.email_operator", {"operators.email": "EmailOperator"}),
    ("utils.hashlib_wrapper", {"extensions.provider_support": "md5"}),
    ("utils.helpers", {"extensions.provider_support": "convert_camel_to_snake prune_dict"}),
    ("utils.module_loading sdk.module_loading", {"extensions.provider_support": "iter_namespace qualname"}),
    ("utils.timeout sdk.execution_time.timeout", {"extensions.provider_support": "timeout"}),
    ("providers.common.compat.assets", {"assets.declarations": "Asset AssetAlias AssetAll AssetAny"}),
    ("utils.platform", {"extensions.provider_support": "getuser"}),
    ("utils.process_utils", {"extensions.provider_support": "execute_in_subprocess patch_environ"}),
    ("utils.strings", {"extensions.provider_support": "get_random_string", "utils.helpers": "to_boolean"}),
    ("utils.json", {"utils.readable_json": "AirflowJsonEncoder=WebEncoder WebEncoder"}),
    ("utils.deprecation_tools", {"utils.deprecation": "DeprecatedImportWarning add_deprecated_classes"}),
    ("utils.xcom models.xcom", {"extensions.provider_support": "MAX_XCOM_SIZE"}),
    ("operators.python standard.operators.python", {"extensions.provider_support": "_SERIALIZERS=SERIALIZERS"}),
    ("typing_compat", {"typing": "Literal ParamSpec Protocol Self TypedDict TypeGuard runtime_checkable"}),
    ("compat.functools", {"functools": "cache cached_property"}),
    ("utils.yaml", {"utils.safe_yaml": "*"}),
    ("utils.context sdk.definitions.context", {"extensions.provider_support": "context_merge"}),
    (
        "sdk.definitions._internal.types",
        {"states": "ArgNotSet NOTSET", "extensions.provider_support": "SET_DURING_EXECUTION is_arg_set"},
    ),
    ("sdk sdk.bases.operator", {"extensions.provider_support": "BaseAsyncOperator"}),
    (
        "decorators.base sdk.bases.decorator",
        {
            "runtime.callables": "determine_kwargs",
            "extensions.provider_support": "get_unique_task_id is_async_callable",
        },
    ),
    ("utils.decorators utils.python_virtualenv", {"interpreters.script": "remove_task_decorator"}),
    ("airflow", {"version": "PY36 PY37 PY38 PY39 PY310 PY311 PY312 PY313"}),
    ("utils.python_virtualenv standard.utils.python_virtualenv", {"interpreters.script": "write_python_script"}),
]
