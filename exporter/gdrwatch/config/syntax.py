"""Says what is wrong with a YAML text in the words of someone who typed or pasted it. Values are never quoted."""

import re

import yaml

_QUOTED_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|(?:^|[ \t])#.*""")
_UNSEEN = "[\u00a0\u2000-\u200f\u202f\u2060\u3000\ufeff]"
_OPENS_VALUE = r"(?:^|[-:] |[\[{,]) {0,80}"
# YAML would take most of these as part of a key or a value, and say nothing.
_PASTED = (
    (
        re.compile(rf"(?<![^\s:,\[{{-]){_UNSEEN}|{_UNSEEN}(?![^\s:,\]}}#])"),
        "a no-break space or another unseen character, as from a web page; type the line again",
    ),
    (re.compile(_OPENS_VALUE + "[\u2018-\u201e]"), 'curly quotes; use straight ones (")'),
    (re.compile(_OPENS_VALUE + r"\{\{"), "a {{ template }} that was not filled in"),
    (re.compile("^ *```"), "a Markdown fence; remove the line"),
)
_SPACING = "check the indentation, and that each key ends in ': '"
# By a part of PyYAML's message. The first that fits decides.
_AT_PROBLEM = (
    ("\\t", "a tab, which YAML does not allow here; use spaces"),
    ("another document", "a second YAML document; remove the '---' line"),
    ("alias", "a value that starts with * must be in quotes"),
    ("cannot start any token", "a value that starts with @, % or ` must be in quotes"),
    ("escape", "a backslash between double quotes; use single ones"),
    ("but got '['", "an entry of a [list] that has brackets of its own must be in quotes"),
    ("mapping values", f"a colon where none can stand; {_SPACING}"),
    ("block end", f"this does not line up with the lines above; {_SPACING}"),
)
# PyYAML notices these only on a later line than the one that is wrong.
_AT_START = (
    ("quoted scalar", "a quote that is never closed"),
    ("flow sequence", "a [ that is never closed, or a missing comma after it"),
    ("flow mapping", "a { that is never closed, or a missing comma after it"),
    ("simple key", "neither 'key: value' nor a comment, which starts with #"),
)


def pasted_mistake(text: str) -> tuple[int, str] | None:
    """The line and the advice for the first leftover of a web page, a word processor or a template."""
    for number, line in enumerate(text.splitlines(), 1):
        bare = _QUOTED_OR_COMMENT.sub("''", line)
        for pattern, advice in _PASTED:
            if pattern.search(bare):
                return number, advice
    return None


def syntax_mistake(error: yaml.MarkedYAMLError, text: str) -> tuple[int, str]:
    """The line to change, and the advice."""
    said = f"{error.context} {error.problem}"
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "mapping values" in said and (earlier := _unfinished_key_before(line, text)):
        return earlier, "a key must end in a colon and a space, as in 'key: value'"
    for part, advice in _AT_PROBLEM:
        if part in said:
            return line, advice
    for part, advice in _AT_START:
        if part in said and error.context_mark:
            return error.context_mark.line + 1, advice
    return line, error.problem or "not valid YAML"


def _unfinished_key_before(line: int, text: str) -> int | None:
    """YAML reads `key:value` as text that goes on into the next line, and stumbles there."""
    for number, content in reversed(list(enumerate(text.splitlines()[: line - 1], 1))):
        words = content.strip()
        if words and not words.startswith("#"):
            return None if re.search(r"^[-%]|:(\s|$)", words) else number
    return None
