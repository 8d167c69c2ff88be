"""The values that Airflow's settings have when nobody has changed them, from airflow_defaults.cfg."""

import configparser
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from turnout import settings
from turnout.setting_names import Name, current_section, spellings

# A key that Airflow makes up when it first writes its file: 16 random bytes in base64.
_GENERATED = r"[\w+/]{22}=="


def of_dialect(names: list[Name]) -> str | None:
    """The default of the first of these names that has one, as `conf` gives it."""
    dialect = settings.text("turnout", "dialect").strip()
    for section, key in names:
        for part in (f"{section}:{dialect}", section):
            if _table().has_option(part, key):
                return _table()[part][key].replace("{home}", str(settings.home()))
    return None


def names() -> set[Name]:
    """Those that `conf` has a default for."""
    return {(section, key) for section in _table().sections() if ":" not in section for key in _table()[section]}


def sections() -> set[str]:
    """Those of Airflow and of the common providers."""
    return {section.partition(":")[0] for section in _table().sections()} | settings.DEFAULTS.keys()


def is_known(section: str, key: str) -> bool:
    """It may be False for an option whose default is empty."""
    return bool(_stock_values(section, key, None))


def is_stock(section: str, key: str, value: str, *, major: int | None = None, home: Path | None = None) -> bool:
    """Whether an unchanged Airflow has this value, or one that means the same.

    With `major`, the other major version's default does not count where the two differ, as for `catchup_by_default`.
    With `home`, a path is stock only in that home, and otherwise in any. A Fernet key is never stock.
    """
    return any(_means(value, stock, home) for stock in _stock_values(section, key.lower(), major) or [""])


def _stock_values(section: str, key: str, major: int | None) -> list[str]:
    """Those of the name itself if it has any, since a default may have changed with the name."""
    for part, name in [(current_section(section), key), *spellings(section, key)]:
        of_3, of_2, also = (_table().get(part + suffix, name, fallback=None) for suffix in ("", ":2", ":also"))
        chosen = {2: [of_3 if of_2 is None else of_2], 3: [of_3]}.get(major or 0, [of_2, of_3])
        if found := [each for each in chosen if each is not None] + (also or "").splitlines():
            return found
    section, key = spellings(section, key)[0]
    return [ours] if (ours := settings.DEFAULTS.get(section, {}).get(key)) is not None else []


def _means(value: str, stock: str, home: Path | None) -> bool:
    if stock.lower() in ("true", "false"):
        with suppress(KeyError):
            return settings.truth(value) == settings.truth(stock)
    with suppress(ValueError):
        return float(value) == float(stock)
    pattern = re.escape("".join(stock.split()))
    folder = re.escape("".join(str(home).split())) if home else ".*"
    for name, part in {"{home}": folder, "{generated}": _GENERATED, "{empty}": ""}.items():
        pattern = pattern.replace(re.escape(name), part)
    # Lists and JSON are spaced in different ways from release to release.
    return bool(re.fullmatch(pattern, "".join(value.split())))


@cache
def _table() -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None, delimiters="=")
    parser.read_string(Path(__file__).with_suffix(".cfg").read_text())
    return parser
