"""ObjectStoragePath needs an extra. Without it the name still imports, as `from airflow.sdk import *` must."""

from importlib.util import find_spec

from turnout.compat import placeholders

if find_spec("upath"):
    from turnout.sdk.io.path import ObjectStoragePath as ObjectStoragePath
else:
    globals()["ObjectStoragePath"] = placeholders.make(
        "ObjectStoragePath", "It needs universal-pathlib. Install that with: pip install 'turnout[io]'"
    )
