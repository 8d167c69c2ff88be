"""Lists what users' programs and stored data rely on, as the code has it now.

    uv run tests/promises/snapshot.py [FOLDER]

writes the text files beside this one, or in FOLDER. An unindented line is a subject, such as a command, and each line
under it is a fact about it. No file names a class that may be renamed, or anything that a library's version decides.
"""

import dataclasses
import importlib
import importlib.util
import inspect
import os
import re
import sys
import tempfile
import typing
import warnings
from enum import Enum
from pathlib import Path
from unittest.mock import Mock

import click
import msgspec
from comparison import read
from msgspec import inspect as types

import turnout.testing
from turnout import cli, compat, settings
from turnout.compat.table import EVERYTHING, MODULES
from turnout.core import values
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, Resources
from turnout.core.reasons import Reason
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey, TaskState
from turnout.executors.remote import celery
from turnout.executors.remote.payloads import AssignmentPayload
from turnout.sdk.runtime import serialization
from turnout.setting_names import SENSITIVE, spellings
from turnout.store import tables
from turnout.web import api, api_v1, app, pages

HERE = Path(__file__).parent
PACKAGE = Path(turnout.__file__).parent
SOURCES = {path: path.read_text() for path in sorted(PACKAGE.rglob("*.py"))}
# A module that gives all its names also gives these, which it has only imported for its own use.
INCIDENTAL = {*typing.__all__, "dataclass", "importlib"}
# These are stored in many places. Each is described once, under this name.
SHARED = {
    Graph: "graph",
    Resources: "resources",
    RunRecord: "run",
    TaskInstanceRecord: "task instance",
    TaskKey: "task key",
    TaskState: "task state",
}
REASONS = set(typing.get_args(Reason))


def required(is_required):
    return " (required)" if is_required else ""


def literal(value):
    if isinstance(value, Enum):
        value = value.value
    return repr(value) if value in ((), [], {}) or isinstance(value, str | int | float | None) else "..."


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] in ("turnout", "airflow")


def modules_containing(pattern):
    paths = (path.relative_to(PACKAGE.parent) for path, text in SOURCES.items() if re.search(pattern, text))
    return [importlib.import_module(".".join(path.with_suffix("").parts)) for path in paths]


def classes_in(modules):
    return [each for module in modules for each in vars(module).values() if isinstance(each, type) and is_ours(each)]


def parameters(function):
    listed = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    for position, each in enumerate(listed, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "*args" if each.kind is each.VAR_POSITIONAL else "**kwargs"
        else:
            name = each.name if each.kind is each.KEYWORD_ONLY else f"{position}. {each.name}"
            yield name + (required(True) if each.default is each.empty else f" = {literal(each.default)}")


def python_names():
    exports = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (turnout, turnout.testing)
        for name in sorted(module.__all__)
    }
    for name, export in exports.items():
        if not isinstance(export, type):
            yield name, parameters(export)
            continue
        yield name, parameters(export.__init__) if is_ours(export.__init__) else []
        bases = [base for base in export.__mro__[1:] if base in exports.values()]
        # What an exported base class has is listed under that class.
        own = [cls for cls in export.__mro__ if is_ours(cls) and not any(issubclass(base, cls) for base in bases)]
        for member in sorted({each for cls in own for each in [*vars(cls), *inspect.get_annotations(cls)]}):
            value = inspect.getattr_static(export, member, None)
            value = getattr(value, "__func__", value)
            if not member.startswith("_"):
                yield f"{name}.{member}", parameters(value) if inspect.isfunction(value) else []


def airflow_names():
    for module, sources in sorted(MODULES.items()):
        names = {name + (" (imports only)" if source.why else "") for name, source in sources.items()} - {EVERYTHING}
        if EVERYTHING in sources:
            everything = vars(importlib.import_module(sources[EVERYTHING].module)).keys()
            names |= {name for name in everything - INCIDENTAL if not name.startswith("_")}
        yield module, sorted(names)


def command_parameters(command):
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        if each in arguments:
            names = [f"argument {arguments.index(each) + 1}"]
        else:
            names = [
                flag + ("" if each.is_flag or each.count else " VALUE") for flag in each.opts + each.secondary_opts
            ]
        for name in names:
            yield name + (" ..." if each.multiple or each.nargs == -1 else "") + required(each.required)
            if each.multiple:
                # An option that may be repeated may also be given once.
                yield name + required(each.required)
        for choice in getattr(each.type, "choices", ()):
            yield f"{max(names, key=len)} = {getattr(choice, 'value', choice)}"


def commands(command=cli.main, path="turnout"):
    yield path, sorted(command_parameters(command))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in sorted(command.list_commands(context)):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def schema_fields(schema, document):
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for name in schema.get("properties", {}):
        yield name + required(name in schema.get("required", ()))
    for part in schema.get("allOf", []) + schema.get("anyOf", []):
        yield from schema_fields(part, document)


def routes():
    published = app.create(Mock()).openapi()
    # The pages are left out of the published document, but their addresses are in users' bookmarks and alerts.
    # So is /api/v1.
    for router in (*api.PUBLIC, *api.PRIVATE, *api_v1.PUBLIC, *api_v1.PRIVATE, *pages.PUBLIC, *pages.PRIVATE):
        for each in (router, *router.routes):
            each.include_in_schema = True
    with warnings.catch_warnings(action="ignore"):  # Some pages' functions have the same name.
        document = app.create(Mock()).openapi()
    for path, operations in sorted(document["paths"].items()):
        for method, operation in sorted(operations.items()):
            facts = {
                f"{each['in']} {each['name']}{required(each.get('required'))}"
                for each in operation.get("parameters", [])
                if each["in"] != "path"
            }
            for body in operation.get("requestBody", {}).get("content", {}).values():
                facts |= {f"body {field}" for field in schema_fields(body["schema"], document)}
            for status, response in operation["responses"].items() if path in published["paths"] else ():
                names = re.findall(r"#/components/schemas/(\w+)", str(response))
                facts |= {" ".join(["returns", status, *names])} if status < "300" else set()
            yield f"{method.upper()} {path}", sorted(facts)
    for name, schema in sorted(published["components"]["schemas"].items()):
        if "ValidationError" not in name:
            yield f"schema {name.partition('-')[0]}", sorted([*schema.get("properties", {}), *schema.get("enum", [])])


def setting_names():
    used = re.findall(r"""settings\.\w+\(\s*"(\w+)",\s*"(\w+)["]""", "".join(SOURCES.values()))
    ours = {*used, *((section, key) for section, keys in settings.DEFAULTS.items() for key in keys)}
    for section, key in sorted({name for each in ours for name in spellings(*each)}):
        if key not in settings.DEFAULTS.get(section, {}):
            yield f"[{section}]", [key]
    for section, defaults in sorted(settings.DEFAULTS.items()):
        yield f"[{section}]", [f"{key} = {value!r}" for key, value in sorted(defaults.items())]
    for section, key in sorted(SENSITIVE):
        yield f"[{section}]", [f"{key}_cmd", f"{key}_secret"]


def fields(kind, path, within):
    """The order is that of the class, since the digest of a DAG's version depends on it."""
    by_position = isinstance(kind, types.NamedTupleType) or kind.array_like
    for position, field in enumerate(kind.fields):
        name = f"{path}.{position}:{field.encode_name}" if by_position else f"{path}.{field.encode_name}"
        default = "..." if field.default is msgspec.NODEFAULT else literal(field.default)
        yield name + (required(True) if field.required else f" = {default}")
        yield from shape(field.type, name, (*within, kind.cls))


def shape(kind, path, within=()):
    """A fact for each type that a value may have. A tagged Struct is a subject of its own."""
    match kind:
        case types.UnionType():
            members = kind.types
            if path and {getattr(each, "cls", None) for each in members} >= REASONS:
                yield f"{path}: type reason"
                members = [each for each in members if getattr(each, "cls", None) not in REASONS]
            for member in members:
                yield from shape(member, path, within)
        case _ if path and getattr(kind, "cls", None) in SHARED:
            yield f"{path}: type {SHARED[kind.cls]}"
        case types.StructType(tag=str()):
            yield f"{path}: tag {kind.tag}"
        case types.StructType() | types.NamedTupleType():
            yield from [f"{path}: recursive"] if kind.cls in within else fields(kind, path, within)
        case types.EnumType():
            yield from (f"{path}: {member.value!r}" for member in kind.cls)
        case types.LiteralType():
            yield from (f"{path}: {value!r}" for value in kind.values)
        case types.CollectionType():
            yield from shape(kind.item_type, f"{path}[]", within)
        case types.TupleType():
            for position, item in enumerate(kind.item_types):
                yield from shape(item, f"{path}[{position}]", within)
        case types.DictType():
            yield from shape(kind.value_type, f"{path}{{}}", within)
        case _:
            yield f"{path}: {type(kind).__name__.removesuffix('Type').lower()}"


def stored_formats():
    for table in sorted(tables.metadata.tables.values(), key=lambda table: table.name):
        for column in table.columns:
            holds = getattr(column.type, "holds", None)
            yield f"table {table.name}", [column.name, *(shape(types.type_info(holds), column.name) if holds else ())]
    yield "column turnout_tickets.order", shape(types.type_info(AssignmentPayload), "")
    for cls, name in {**SHARED, Reason: "reason"}.items():
        yield f"type {name}", (fact.removeprefix(": ") for fact in shape(types.type_info(cls), ""))
    structs = {each for each in classes_in(modules_containing(r"\btag=")) if issubclass(each, msgspec.Struct)}
    # A script and its server are of one release, and store none of their messages.
    structs = {each for each in structs if not each.__module__.endswith(("ipc.script_protocol", "ipc.statements"))}
    tagged = [types.type_info(cls) for cls in structs if cls.__struct_config__.tag and cls.__name__[0] != "_"]
    assert len({kind.tag for kind in tagged}) == len(tagged), "Two Structs have the same tag."
    for kind in sorted(tagged, key=lambda kind: kind.tag):
        yield f"tag {kind.tag}", [f"tagged in {kind.tag_field!r}", *fields(kind, "", ())]
    yield f"XCom {values.TAG}", sorted([*serialization._FROM_VALUE, *serialization._FROM_NODE])


def is_stored_by_path(cls):
    """Whether an XCom, a deferral or an asset watcher can hold the class's module and name."""
    has_fields = dataclasses.is_dataclass(cls) or hasattr(cls, "_fields") or hasattr(cls, "__attrs_attrs__")
    return has_fields or hasattr(cls, "deserialize") or issubclass(cls, Enum | turnout.BaseTrigger)


def resolves(module, name):
    try:
        return isinstance(serialization.find_class(module, name), type)
    except (ImportError, TypeError):
        return False


def stored_names():
    compat.install()
    sources = {source for each in MODULES.values() for source in each.values() if source.module.startswith("turnout.")}
    # Those in compat either cannot work, or need a provider.
    sources = [source for source in sources if not source.module.startswith("turnout.compat")]
    public = [source.load() for source in sources if source.name != EVERYTHING]
    public += classes_in(importlib.import_module(source.module) for source in sources if source.name == EVERYTHING)
    classes = [each for each in public if isinstance(each, type) and is_ours(each) and is_stored_by_path(each)]
    paths = {tuple(serialization._name(cls)) for cls in classes}
    # A recorded path stays for as long as it leads to a class, even one that has moved or is not exported.
    recorded = read(HERE / "stored_names.txt").items()
    paths |= {(subject[11:], name) for subject, names in recorded if subject[:11] == "classes in " for name in names}
    for module, name in sorted(paths):
        if resolves(module, name):
            yield f"classes in {module}", [name]
    # A task that outlives an upgrade starts this module by the name that its own release knew.
    if importlib.util.find_spec("turnout.operations.stand_in"):
        yield "python -m", ["turnout.operations.stand_in"]
    yield "Celery task", [celery.TASK]
    yield "loggers", sorted(set(re.findall(r'getLogger\("([\w.]+)"\)', "".join(SOURCES.values()))))


SNAPSHOTS = {
    "python_names": python_names,
    "airflow_names": airflow_names,
    "commands": commands,
    "routes": routes,
    "settings": setting_names,
    "stored_formats": stored_formats,
    "stored_names": stored_names,
}


def write(folder):
    for name, subjects in SNAPSHOTS.items():
        merged = {}
        for subject, facts in subjects():
            merged.setdefault(subject, {}).update(dict.fromkeys(facts))
        lines = (line for subject, facts in merged.items() for line in [subject, *(f"  {fact}" for fact in facts)])
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    # Loading some of Airflow's names opens the database.
    with tempfile.TemporaryDirectory() as home:
        os.environ["TURNOUT_HOME"] = home
        write(Path(sys.argv[1]) if sys.argv[1:] else HERE)
