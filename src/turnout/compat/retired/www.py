"""The part of Airflow 2's web server that operators call while their class is being defined."""

from typing import Any

from turnout.compat import placeholders

_LANGUAGES = "bash bash_command doc doc_json doc_md doc_rst doc_yaml hql html jinja json md mysql postgresql powershell"
_LANGUAGES += " py python_callable rst sql tsql yaml"


def get_attr_renderer() -> dict[str, Any]:
    """Operators look at the keys, to choose their `template_fields_renderers`."""
    renderer = placeholders.make("renderer", "Only Airflow's web server can draw with it.")
    return dict.fromkeys(_LANGUAGES.split(), renderer)
