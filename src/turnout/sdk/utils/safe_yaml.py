"""PyYAML, without the functions that build arbitrary objects from a document."""

from yaml import YAMLError, dump, safe_dump, safe_load, safe_load_all

__all__ = ["YAMLError", "dump", "safe_dump", "safe_load", "safe_load_all"]
