"""Reads and compares the text files that snapshot.py writes."""

# A fact that loses one of these endings promises more than it did.
_LIMITS = (" (required)", " (imports only)")


def read(path):
    """Returns the facts of each subject."""
    subjects, facts = {}, None
    for line in path.read_text().splitlines():
        if line.startswith(" "):
            facts.append(line.strip())
        else:
            facts = subjects[line] = []
    return subjects


def missing(subjects, among):
    """Yields each subject that `among` lacks, and each fact that it lacks of the others."""
    for subject, facts in subjects.items():
        if subject not in among:
            yield subject, None
        else:
            yield from ((subject, fact) for fact in facts if fact not in among[subject])


def breaks(recorded, current):
    """Yields a sentence for each difference that something written against `recorded` would notice."""
    for subject, fact in missing(recorded, current):
        if fact is None:
            yield f"{subject} is gone"
        elif not (fact.endswith(_LIMITS) and _name(fact) in map(_name, current[subject])):
            yield f"{subject} has lost `{fact}`"
    for subject, fact in missing(current, recorded):
        if fact and fact.endswith(" (required)") and not _is_in_new_field(fact, recorded[subject]):
            yield f"{subject} now requires `{_name(fact)}`"


def _name(fact):
    return fact.partition(" (")[0].partition(" = ")[0]


def _is_in_new_field(fact, recorded):
    """Old data has no value for a new field, so it does not matter what the fields inside that one require."""
    parent = _name(fact).rpartition(".")[0].rstrip("[]{}")
    return bool(parent) and not parent.isdigit() and parent not in map(_name, recorded)
