"""The names that files compare [core] executor with."""

CELERY_EXECUTOR = "CeleryExecutor"
CELERY_KUBERNETES_EXECUTOR = "CeleryKubernetesExecutor"
DEBUG_EXECUTOR = "DebugExecutor"
KUBERNETES_EXECUTOR = "KubernetesExecutor"
LOCAL_EXECUTOR = "LocalExecutor"
LOCAL_KUBERNETES_EXECUTOR = "LocalKubernetesExecutor"
SEQUENTIAL_EXECUTOR = "SequentialExecutor"
