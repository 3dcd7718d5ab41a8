"""Names, tags and corpus text stay text in every format. The page's escaping is Jinja's."""

import re
import unicodedata

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(
    r"[\\`*\[\]|$~]|<(?! )|&(?=[#\w])"
    r"|(?<![^\W_])_|_(?![^\W_])"  # within a word, _ is no emphasis
    r"|(?<=\w)[:@](?=\S)|(?<=www)\."  # GitHub's links
    r"|^[>#]|^[-+](?!\d)"
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)] )")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "±": r"$\pm$",
    "\N{DAGGER}": r"$\dagger$",
    "·": r"$\cdot$",
    '"': r'\texttt{"}',
    "`": r"\textasciigrave{}",
    "\N{EN DASH}": "--",
    # After \\, LaTeX would read these two as its options.
    "[": "{[}",
    "*": "{*}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_IN_EVERY_LATEX = "ßæÆœŒøØłŁ\N{LATIN SMALL LETTER DOTLESS I}"


def printable(text: str) -> str:
    """Control characters, which could end a row or turn its direction, as their codes."""
    return _CONTROL.sub(lambda found: _code(found[0]), text)


def _code(character: str) -> str:
    return f"U+{ord(character):04X}"


def for_spreadsheet(value: object) -> object:
    """A spreadsheet would run such a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def for_markdown(value: object) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", printable(str(value))))


def for_latex(value: object) -> str:
    text = unicodedata.normalize("NFC", printable(str(value)))
    return "".join(map(_latex_character, re.findall("-(?=-)-*|.", text)))


def _latex_character(character: str) -> str:
    if character.startswith("--"):
        return "{}".join(character)
    if character.isascii() or character in _LATEX or character in _IN_EVERY_LATEX:
        return _LATEX.get(character, character)
    base, marks = (parts := unicodedata.normalize("NFD", character))[0], parts[1:]
    if base.isascii() and base.isalpha() and marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{base}}}"
    # pdfLaTeX stops at a letter that it has no font for; XeLaTeX and LuaLaTeX take the document's.
    return f"\\ifdefined\\Umathchar {character}\\else{{[{_code(character)}]}}\\fi{{}}"
