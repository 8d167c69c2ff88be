"""Assets as plain data: what tasks update, what DAGs wait for, and whether the wait is over."""

from collections.abc import Callable, Collection, Iterator

from msgspec import Struct

from turnout.core.states import TaskKey


class Watcher(Struct, frozen=True):
    """A trigger whose events update an asset. Its class and arguments are encoded as in a Deferral."""

    name: str
    trigger: str
    trigger_kwargs: str


class _Term(Struct, frozen=True, omit_defaults=True):
    pass


class AssetSpec(_Term, frozen=True, tag="AssetSpec"):
    """The URI is what identifies an asset. `extra` is encoded as in values.py."""

    name: str
    uri: str
    group: str = "asset"
    extra: str = "{}"
    watchers: tuple[Watcher, ...] = ()


class ByName(_Term, frozen=True, tag="ByName"):
    name: str


class ByUri(_Term, frozen=True, tag="ByUri"):
    uri: str


class Alias(_Term, frozen=True, tag="Alias"):
    """Stands for whichever assets a task adds to it while it runs."""

    name: str


class AllOf(_Term, frozen=True, tag="AllOf"):
    terms: "tuple[Condition, ...]"


class AnyOf(_Term, frozen=True, tag="AnyOf"):
    terms: "tuple[Condition, ...]"


Target = AssetSpec | ByName | ByUri | Alias
Condition = Target | AllOf | AnyOf


class AssetEvent(Struct, frozen=True, omit_defaults=True):
    """One update of an asset, and the aliases that it came through. `extra` is encoded as in values.py."""

    asset: AssetSpec
    extra: str = "{}"
    aliases: tuple[str, ...] = ()


class AssetEventRecord(Struct, frozen=True, omit_defaults=True):
    """A stored asset event. The source fields are None if no task made the update."""

    event: AssetEvent
    at: float
    source_dag_id: str | None = None
    source_run_id: str | None = None
    source_task: TaskKey | None = None


def concerns(event: AssetEvent, target: Target) -> bool:
    match target:
        case AssetSpec(uri=uri) | ByUri(uri):
            return event.asset.uri == uri
        case ByName(name):
            return event.asset.name == name
        case Alias(name):
            return name in event.aliases


def is_met(condition: Condition, events: Collection[AssetEvent]) -> bool:
    return holds(condition, _among(events))


def holds(condition: Condition, is_updated: Callable[[Target], bool]) -> bool:
    if isinstance(condition, AllOf | AnyOf):
        combine = all if isinstance(condition, AllOf) else any
        return bool(condition.terms) and combine(holds(term, is_updated) for term in condition.terms)
    return is_updated(condition)


def _among(events: Collection[AssetEvent]) -> Callable[[Target], bool]:
    return lambda target: any(concerns(event, target) for event in events)


def targets(condition: Condition) -> Iterator[Target]:
    if isinstance(condition, AllOf | AnyOf):
        for term in condition.terms:
            yield from targets(term)
    else:
        yield condition


def unmet(condition: Condition, events: Collection[AssetEvent]) -> list[Target]:
    return lacking(condition, _among(events))


def lacking(condition: Condition, is_updated: Callable[[Target], bool]) -> list[Target]:
    """The targets whose updates would help to meet the condition."""
    if holds(condition, is_updated):
        return []
    if not isinstance(condition, AllOf | AnyOf):
        return [condition]
    return list(dict.fromkeys(each for term in condition.terms for each in lacking(term, is_updated)))


def name_of(target: Target) -> str:
    return target.uri if isinstance(target, ByUri) else target.name


def normal_uri(uri: str) -> str:
    """Gives each URI one spelling, with no password, fragment or trailing slash, and with the query sorted."""
    if "://" not in uri or uri.lower().startswith("x-"):
        return uri
    from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

    scheme, host, path, query, _ = urlsplit(without_password(uri))
    if scheme == "airflow":
        raise ValueError(f"The scheme of {uri!r} is reserved. Use another, such as x-airflow://.")
    return urlunsplit((scheme, host, path.rstrip("/") or "/", urlencode(sorted(parse_qsl(query))), ""))


def without_password(uri: str) -> str:
    scheme, separator, rest = uri.partition("://")
    user = rest.partition("/")[0].rpartition("@")[0]
    return scheme + separator + rest[len(user) + 1 :] if ":" in user else uri
