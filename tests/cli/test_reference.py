"""docs/commands.md and docs/settings.md name everything that exists, and nothing else."""

import re

import click
from harness import ROOT

from turnout import settings
from turnout.cli import main
from turnout.scheduler import setting_effects

COMMAND_ROW = re.compile(r"^\| `([a-z][a-z -]*[a-z])(?: [^`]*)?` \|(.*?)\|", re.MULTILINE)
SETTING_ROW = re.compile(r"^\| `(\w+)` \|(.*?)\|", re.MULTILINE)
FLAG = re.compile(r"(?<![\w-])--?[a-zA-Z][a-z-]*")
SETTING_READ = re.compile(r"""settings\.\w+\(\s*"(\w+)",\s*f?"([\w{}]+)["]""")


def commands_under(group, *path):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands_under(command, *path, name)
        else:
            yield " ".join([*path, name]), command


def documented_commands():
    rows = COMMAND_ROW.findall((ROOT / "docs/commands.md").read_text())
    return {name: set(FLAG.findall(flags)) for name, flags in rows}


def documented_settings():
    """Each with its default, or None where the page describes that in words."""
    _, *parts = re.split(r"^## \[(\w+)\]$", (ROOT / "docs/settings.md").read_text(), flags=re.MULTILINE)
    return {
        (section, key): quoted[1] if (quoted := re.fullmatch(r" `(.*)` ", default)) else None
        for section, text in zip(parts[::2], parts[1::2], strict=True)
        for key, default in SETTING_ROW.findall(text)
    }


def settings_read():
    """A key that the code puts together is a pattern."""
    code = "".join(path.read_text() for path in (ROOT / "src/turnout").rglob("*.py"))
    read = {(section, re.sub(r"{\w+}", r"\\w+", key)) for section, key in SETTING_READ.findall(code)}
    return read | {(section, key) for section, keys in settings.DEFAULTS.items() for key in keys}


def test_the_commands_are_those_that_exist():
    assert set(documented_commands()) == set(dict(commands_under(main)))


def test_each_command_has_the_flags_that_it_is_said_to_have():
    documented = documented_commands()
    unknown = {
        name: wrong
        for name, command in commands_under(main)
        if (wrong := documented.get(name, set()) - {flag for each in command.params for flag in each.opts})
    }
    assert unknown == {}


def test_the_settings_are_those_that_exist():
    documented, read = documented_settings(), settings_read()
    pairs = [(one, other) for one in documented for other in read if re.fullmatch(".".join(other), ".".join(one))]
    assert {one for one, _ in pairs} == set(documented)
    assert {other for _, other in pairs} == read


def test_no_documented_setting_is_warned_of():
    assert [name for name in documented_settings() if not setting_effects.has_effect(name)] == []


def test_the_defaults_are_right():
    documented = {name: default for name, default in documented_settings().items() if default}
    actual = {(section, key): value for section, keys in settings.DEFAULTS.items() for key, value in keys.items()}
    assert documented == {name: value.replace("{home}", "HOME") for name, value in actual.items() if value}
