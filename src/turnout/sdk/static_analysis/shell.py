"""Whether a Bash command can end with an exit code that skips its task."""

import functools
import re
import shlex

from turnout.core.facts import SelfSkip

_DEFAULT_CODE = 99
# None of these ends with the default code.
_PLAIN_COMMANDS = frozenset(
    {":", "[", "cat", "cd", "cp", "date", "echo", "false", "ls", "mkdir", "mv", "printf", "pwd", "rm", "seq"}
    | {"sleep", "test", "touch", "true", "wc"}
)


def self_skip(command: object, codes: object) -> SelfSkip:
    """`codes` is the task's skip_on_exit_code."""
    if codes is None or codes in ([], (), set()):
        return SelfSkip.NO
    if codes not in (_DEFAULT_CODE, [_DEFAULT_CODE]):
        return SelfSkip.SHOWN
    return _by_default_code(command) if isinstance(command, str) else SelfSkip.UNKNOWN


@functools.lru_cache(maxsize=1024)
def _by_default_code(command: str) -> SelfSkip:
    if re.search(rf"\bexit[ (]+{_DEFAULT_CODE}\b", command):
        return SelfSkip.SHOWN
    # Templates, substitutions and script files hide what is run.
    if re.search(r"[{`(#]|\.(ba)?sh$", command):
        return SelfSkip.UNKNOWN
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return SelfSkip.UNKNOWN
    for before, word, after in zip([";", *words], words, [*words[1:], ""], strict=False):
        is_command = set(before) <= set(";&|") and not set(word) <= set(";&|")
        is_plain_exit = word == "exit" and after.isdecimal() and int(after) % 256 != _DEFAULT_CODE
        if is_command and word not in _PLAIN_COMMANDS and not is_plain_exit:
            return SelfSkip.UNKNOWN
    return SelfSkip.NO
