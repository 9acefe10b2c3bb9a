"""Finding a column by its name, in any letter case and spacing, or by its position."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from dist_dignn.errors import InputError, suggest

IDS = ("id", "nodeid", "node", "vertexid", "vertex", "nid")
LABELS = ("label", "labels")
ENDS = [
    ("source|src|origin", "target|dst|dest|destination"),
    ("nameorig", "namedest"),
    (r"from(user|account)?", r"to(user|account)?"),
    *(("sender", "(receiver|recipient)"), ("caller", "callee"), ("payer", "payee"), ("citing", "cited")),
    *(("follower", "followe[ed]"), ("parent", "child"), ("head", "tail"), ("start(node|id)", "end(node|id)")),
]
"""The usual names of an edge's source and target, which may end in ``node`` and ``id``."""
LONG_ENDS = (
    r"(source|src|origin)(?!.*(time|date|type|port|label))\w*",
    r"(target|dst|dest)(?!.*(time|date|type|port|label))\w*",
)
"""Names like ``source_account``, which count only if the table has none of the usual ones."""
ROW_NUMBERS = ("", "index", "unnamed0", "unnamed1", "indexlevel0", "row", "rowid", "rownumber")
OWN_KEYS = ("id", "edgeid", "no", "nr", "#")
ATTRIBUTES = re.compile(
    r"w|t|ts|at|(date|unix)?time(stamp)?|date|day|month|year|since|duration|weight|rating|star|score|count|amount|value"
    r"|price|cost|quantity|qty|distance|length|sign|label|split|type|kind|status|relation|predicate|note|comment|text"
)
"""The last word in the name of a column that describes an edge."""
PEERS = re.compile(r"parent|manager|friend|neighbou?r|follow\w*|cit(e|ed|ing)|reference|related|similar|other|reply")
"""A word in the name of a column that holds more nodes of the same kind."""
TARGET_WORDS = re.compile(r"seller|receiver|recipient|callee|payee|whom|loser|tail|end|right|second")
"""A word in the name of a target that says what it does, and not what it is."""
FILLERS = re.compile(
    r"[a-z]{0,2}|idx|index|key|code|name|num|number|node|vertex|from|src|dst|source|target|orig(in)?|dest(ination)?"
)


@lru_cache(2**17)
def key(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", plain) or plain.strip()


def matching(names: list[str], wanted: Iterable[str]) -> int | None:
    """The index of the first of ``wanted`` that is among ``names``."""
    keys = [key(name) for name in names]
    return next((keys.index(name) for name in wanted if name in keys), None)


def end_pairs(names: list[str]) -> list[tuple[int, int]]:
    """The columns named like a source and a target: ``from`` and ``to``, ``src_id`` and ``dst_id``, and so on."""
    keys = [key(name) for name in names]

    def pairs(source: str, target: str) -> list[tuple[int, int]]:
        sources, targets = (
            [index for index, name in enumerate(keys) if re.fullmatch(f"({end})(node|vertex)?(id)?", name)]
            for end in (source, target)
        )
        return list(itertools.product(sources, targets))

    stems = [name[:-1] for name in keys if re.fullmatch(r".*(node|vertex|id)1", name)]
    numbered = [(keys.index(f"{s}1"), keys.index(f"{s}2")) for s in stems if f"{s}2" in keys and f"{s}3" not in keys]
    return [pair for ends in ENDS for pair in pairs(*ends)] or pairs(*LONG_ENDS) or numbered


def edge_ends(names: list[str]) -> tuple[int, int] | None:
    """The first of the ``end_pairs``."""
    return next(iter(end_pairs(names)), None)


def _words(name: str) -> list[str]:
    """Split a name into lower-case, singular words, without a type suffix such as RecBole's ``:token``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|:(token|float)(_seq)?$", " ", name)
    return [re.sub(r"(?<=\w{3})(ids?|(?<![su])s)$", "", word) for word in re.findall(r"[^\W\d_]+", spaced.casefold())]


def nouns(name: str) -> set[str]:
    """What a column's name says its nodes are: ``user`` for ``from_user_id``, and nothing for ``source``."""
    words = (re.sub(r"^(from|to|src|dst|source|target)(?=\w{4}|id$)", "", word) for word in _words(name))
    return {word for word in words if not FILLERS.fullmatch(word)}


def with_same_nouns(names: Iterable[str], wanted: str) -> list[int]:
    """The indices of the names that mean what ``wanted`` does, as ``items`` and ``item_no`` mean ``item``."""
    return [index for index, name in enumerate(names) if nouns(name) == nouns(wanted) != set()]


def names_an_attribute(name: str) -> bool:
    return any(map(ATTRIBUTES.fullmatch, _words(name)[-1:])) and not names_an_id(name)


def names_a_peer(name: str) -> bool:
    return any(map(PEERS.fullmatch, _words(name)))


def name_two_kinds(source: str, target: str) -> bool:
    """Whether the ends may be different things, as ``user`` and ``item`` are, but not ``user`` and ``friend``."""
    first, second = map(nouns, (source, target))
    related = any(PEERS.fullmatch(word) or TARGET_WORDS.fullmatch(word) for word in first | second)
    return bool(first and second) and first.isdisjoint(second) and not related


def lookup(names: list[str], wanted: str) -> list[int]:
    """Return the indices of the columns of that name. If any has the exact spelling, only those count."""
    if re.fullmatch(r"-\d+", wanted) and wanted not in names:
        return []
    exact = [index for index, name in enumerate(names) if name == wanted]
    return exact or [index for index, name in enumerate(names) if key(name) == key(wanted)]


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
    return [str(index + 1) for index in range(count)]


def names_an_id(name: str) -> bool:
    return key(name) in ROW_NUMBERS or bool(re.search(r"(^|[\W_])(?i:id|uuid|guid)$|[a-z](Id|ID)$|^(?i:id)[\W_]", name))
