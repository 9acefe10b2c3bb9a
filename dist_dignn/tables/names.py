"""Finding a column by its name, in any letter case and spacing, or by its position."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from dist_dignn.errors import InputError, suggest

IDS = ("id", "nodeid", "node", "vertexid", "vertex", "nid")
LABELS = ("label", "labels")
ENDS = [
    (
        r"(source|src|origin)(?!.*(time|date|type|port|label))\w*",
        r"(target|dst|dest)(?!.*(time|date|type|port|label))\w*",
    ),
    (r"from(user|account)?", r"to(user|account)?"),
    *(("sender", "(receiver|recipient)"), ("caller", "callee"), ("payer", "payee"), ("citing", "cited")),
    *(("follower", "followe[ed]"), ("parent", "child"), ("head", "tail"), ("start(node|id)", "end(node|id)")),
]
"""The usual names of an edge's source and target, which may end in ``node`` and ``id``."""
ROW_NUMBERS = ("", "index", "unnamed0", "unnamed1", "indexlevel0", "row", "rowid", "rownumber")


@lru_cache(2**17)
def key(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", plain) or plain.strip()


def matching(names: list[str], wanted: Iterable[str]) -> int | None:
    """The place of the first of ``wanted`` that is among ``names``."""
    keys = [key(name) for name in names]
    return next((keys.index(name) for name in wanted if name in keys), None)


def edge_ends(names: list[str]) -> tuple[int, int] | None:
    """The source and target columns, if their names tell: ``from`` and ``to``, ``src_id`` and ``dst_id``, and so on."""
    for patterns in ENDS:
        ends = [
            next(
                (place for place, name in enumerate(names) if re.fullmatch(f"{pattern}(node|vertex)?(id)?", key(name))),
                -1,
            )
            for pattern in patterns
        ]
        if min(ends) >= 0:
            return ends[0], ends[1]
    stems = [
        found.groups() if (found := re.fullmatch(r"(.*(?:node|vertex|id))([12])", key(n))) else None for n in names
    ]
    pairs = [(stems.index((s[0], "1")), place) for place, s in enumerate(stems) if s and (s[0], "1") in stems]
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


def lookup(names: list[str], wanted: str) -> list[int]:
    """The places of the columns of that name: of its exact spelling, if there is one."""
    if re.fullmatch(r"-\d+", wanted) and wanted not in names:
        return []
    exact = [place for place, name in enumerate(names) if name == wanted]
    return exact or [place for place, name in enumerate(names) if key(name) == key(wanted)]


def find(names: list[str], wanted: str, file: str, option: str) -> int:
    found = lookup(names, wanted)
    if len(found) > 1:
        raise InputError(f"{file} has {len(found)} columns named {wanted!r} ({option}). Rename all but one.")
    if found:
        return found[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    if re.fullmatch(r"-\d+|0", wanted):
        remedy = f"Its columns are numbered 1 to {len(names)}, so the last is {len(names)}."
    elif names == positions(len(names)):
        remedy = f"No header was found, so its columns are numbered 1 to {len(names)}. Give a number, or pass --header."
    else:
        remedy = suggest(
            wanted, names if len(names) <= 30 else [*names[:30], *(n for n in names if n[:2] == wanted[:2])]
        )
    raise InputError(f"{file} has no column {wanted!r} ({option}). {remedy}")


def positions(count: int) -> list[str]:
    """The names of the columns of a file without a header."""
    return [str(place + 1) for place in range(count)]


def names_an_id(name: str) -> bool:
    return key(name) in ROW_NUMBERS or bool(re.search(r"(^|[\W_])(?i:id|uuid|guid)$|[a-z](Id|ID)$|^(?i:id)[\W_]", name))
