"""JSON Schema's regular expressions are JavaScript's. This writes them as Python reads them."""

import itertools
import re
import sys
import unicodedata
from functools import cache

_PIECE = re.compile(r"\\[pP]\{\w+\}|\\k<\w+>|\\u\{\w+\}|\\.|\(\?<(?=[A-Za-z_])|.", re.DOTALL)
_ASCII = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
# Python's $ also matches before a last newline.
_OUTSIDE_A_CLASS = {"$": r"\Z", "(?<": "(?P<", r"\D": "[^0-9]", r"\W": "[^A-Za-z0-9_]"}
_ALIASES = {"Letter": "L", "Number": "N", "digit": "Nd", "Mark": "M", "Punctuation": "P", "Symbol": "S"}


class Pattern(str):
    """A translated pattern that messages still show as it was written."""

    written: str

    def __new__(cls, written: str) -> "Pattern":
        pattern = super().__new__(cls, _translated(written))
        pattern.written = written
        return pattern

    def __repr__(self) -> str:
        return repr(self.written)


def _translated(pattern: str) -> str:
    pieces, in_class = [], False
    for before, piece in itertools.pairwise(["", *_PIECE.findall(pattern)]):
        in_class = piece != "]" if in_class else piece == "["
        if ranges := _ranges(piece):
            piece = ranges if in_class else f"[{ranges}]"
        elif piece == "-" and in_class and (_ranges(before) or before == r"\s"):  # as in [\w-.]
            piece = r"\-"
        elif piece.startswith("\\u{"):
            piece = f"\\U{piece[3:-1]:0>8}"
        elif piece.startswith("\\k<"):
            piece = f"(?P={piece[3:-1]})"
        elif not in_class:
            piece = _OUTSIDE_A_CLASS.get(piece, piece)
        pieces.append(piece)
    return "".join(pieces)


def _ranges(piece: str) -> str:
    return (
        _category(piece[3:-1], piece[1] == "P")
        if piece.startswith(("\\p{", "\\P{"))
        else _ASCII.get(piece, "")
    )


@cache
def _category(name: str, negated: bool) -> str:
    """The ranges of a Unicode general category; empty for any other property, which is then refused."""
    name = _ALIASES.get(name, name)
    if not re.fullmatch("[LMNPSZC][a-z]?", name):
        return ""
    runs = itertools.groupby(
        range(sys.maxunicode + 1), lambda code: unicodedata.category(chr(code)).startswith(name)
    )
    spans = (list(codes) for inside, codes in runs if inside != negated)
    return "".join(f"\\U{span[0]:08x}-\\U{span[-1]:08x}" for span in spans)
