"""JSON records into columns.

A bad record can't shift or merge rows. Records of the shape seen so
far go through a msgspec Struct made for it; any other goes the careful way, and teaches the shape.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_detector.events.limits import MAX_FIELDS, MAX_RECORD_BYTES
from stream_detector.events.lines import Lines
from stream_detector.events.names import folded
from stream_detector.events.numbers import pack_numbers
from stream_detector.events.records import BadRecord, Path, dotted, flatten, parse_json
from stream_detector.events.roles import CONTROL, Roles
from stream_detector.events.rows import Column, Rows, end_of, join_rows
from stream_detector.events.text import pack_text

NUMBER: Any = float | str | bool | None
PLAIN: Any = str | int | float | bool | None
# Unused fields are checked too, so that both ways take the same records. Deeper ones go the careful
# way, which holds the limit on nesting.
UNUSED: Any = functools.reduce(lambda T, _: PLAIN | list[T] | dict[str, T], range(3), PLAIN)  # type: ignore[valid-type]
NEW_FIELDS_LEARNT = 200  # each costs every record a little, so ever new ones go the careful way
PIECE_VALUES = 24_000  # Python objects alive at a time: more fall out of the processor's cache
Tree = dict[str | int, "Tree | str | None"]  # a leaf is the name of a field in use, or None


class Shape:
    """Turns records into the columns of the fields in use; without roles, of every field."""

    def __init__(self, roles: Roles | None, on_new: Callable[[str], object] = str) -> None:
        self._roles = roles
        self._on_new = on_new
        self._used = (*roles.fields, CONTROL) if roles else ()
        self._read = set(self._used) - set(roles.keep if roles else ())
        self._features = set(roles.features if roles else ())
        self._numeric = self._features - set(roles.text_fields if roles else ())
        self._exact = {*self._used, *(roles.left_out if roles else ())}
        self._loose = {folded(name): name for name in self._used}
        self._names: dict[Path, str | None] = {}
        self._rebuild()

    def rows(self, messages: Sequence[Any], positions: NDArray[np.int64]) -> Rows:
        pieces = [self._each(messages[a:b], positions[a:b]) for a, b in self._cuts(messages)]
        return self._joined(pieces, messages.__getitem__)

    def line_rows(self, lines: Lines, first: int) -> Rows:
        """JSON Lines. Blank ones are no records."""
        positions = first + np.arange(len(lines))
        regular = lines.braced() & ~lines.oversize
        pieces = []
        for a, b in self._cuts(lines):
            # Each such line holds at least one value, so as many values as lines is one in each.
            with contextlib.suppress(ValueError, RecursionError):
                if (
                    regular[a:b].all()
                    and len(structs := self._decoder.decode_lines(lines.span(a, b))) == b - a
                ):
                    pieces.append(self._columns(structs, positions[a:b], {}))
                    structs.clear()
                    continue
            texts = bytes(lines.span(a, b)).split(b"\n")[:-1]
            filled = list(map(bool, map(bytes.strip, texts)))
            pieces.append(self._each(list(compress(texts, filled)), positions[a:b][filled]))
        kept = np.concatenate([piece.positions for piece in pieces]) - first
        return self._joined(pieces, lambda row: lines[kept[row]])

    def _cuts(self, records: Sequence[Any] | Lines) -> Iterator[tuple[int, int]]:
        """The bounds of each piece. Between pieces, the Struct takes in what was learnt."""
        if self._roles and not self._names:
            self._careful(records[0])
        size = max(PIECE_VALUES // max(len(self._names), 10), 256)
        for start in range(0, len(records), size):
            if self._roles and len(self._names) > self._names_built:
                self._rebuild()
            yield start, min(start + size, len(records))

    def _joined(self, pieces: list[Rows], message: Callable[[int], Any]) -> Rows:
        rows = join_rows(pieces)
        rows.raw = lambda row: None if (raw := message(row)) is None else bytes(raw)
        rows.names_feature = lambda row: not self._features.isdisjoint(self._careful(message(row)))
        return rows

    def _each(self, messages: Sequence[Any], positions: NDArray[np.int64]) -> Rows:
        pending = map(self._decoder.decode, _within_limit(messages))
        structs: list[Any] = []
        odd = {}
        while len(structs) < len(messages):
            try:
                structs.extend(pending)
            except (ValueError, RecursionError):
                odd[len(structs)] = messages[len(structs)]
                structs.append(self._blank)
        return self._columns(structs, positions, odd)

    def _columns(self, structs: list[Any], positions: NDArray, odd: dict[int, Any]) -> Rows:
        """`odd` holds the messages that the Struct did not take, by row."""
        rows = Rows({}, positions, end_of(positions))
        _spread(structs, self._tree, rows.columns)
        for row, message in odd.items():
            values = self._careful(message)
            if isinstance(values, tuple):
                rows.faults[row] = values
                continue
            if not self._roles:
                rows.fields[row] = values
            for name, value in values.items():
                if name not in rows.columns:
                    if len(rows.columns) >= MAX_FIELDS:
                        continue
                    rows.columns[name] = [None] * len(structs)
                rows.columns[name][row] = value
        for name, column in rows.columns.items() if self._roles else ():
            rows.columns[name] = (pack_numbers if name in self._numeric else pack_text)(column)
        return rows

    def _careful(self, record: Any) -> dict | tuple[str, str]:
        """The values by field, or the reason and detail of a reject."""
        names = self._names
        try:
            leaves = flatten(parse_json(record))
            if not self._roles and len(leaves) > MAX_FIELDS:
                raise BadRecord("too_large", f"the record has over {MAX_FIELDS:,} fields")
            return {
                name: value
                for path, value in leaves.items()
                if (name := names[path] if path in names else self._meet(path)) is not None
            }
        except BadRecord as bad:
            return bad.args

    def _meet(self, path: Path) -> str | None:
        name: str | None = dotted(path)
        if self._roles:
            holder = next(
                (h for end in range(1, len(path)) if (h := dotted(path[:end])) in self._read), None
            )
            if holder and name not in self._used:
                raise BadRecord("bad_value", f"{holder}: an object or array, not a value")
            if name not in self._exact:
                name = self._loose.get(folded(dotted(path)), name)
            if name not in self._used:
                self._on_new(dotted(path))
                name = None
        if len(self._names) < (MAX_FIELDS if name else len(self._exact) + NEW_FIELDS_LEARNT):
            self._names[path] = name
        return name

    def _rebuild(self) -> None:
        self._names_built = len(self._names)
        self._tree = _grow(self._names)
        struct = self._define(self._tree)
        self._decoder, self._blank = msgspec.json.Decoder(struct), struct()

    def _define(self, tree: Tree) -> type[msgspec.Struct]:
        fields: list[tuple[str, Any, Any]] = []
        for at, leaf in enumerate(tree.values()):
            if isinstance(leaf, dict):
                inner = self._define(leaf)
                fields.append((f"f{at}", inner, inner()))
            elif leaf in self._numeric:
                fields.append((f"f{at}", NUMBER, float("nan")))
            else:
                fields.append((f"f{at}", PLAIN if leaf else UNUSED, None))
        is_array = 0 in tree
        return msgspec.defstruct(
            "Record",
            fields,
            rename=None if is_array else {f"f{at}": str(part) for at, part in enumerate(tree)},
            array_like=is_array,
            forbid_unknown_fields=True,
            frozen=True,
            gc=False,
        )


def _within_limit(messages: Sequence[Any]) -> Sequence[Any]:
    """Null and oversize messages become empty, so that they go the careful way."""
    with contextlib.suppress(TypeError):
        if max(map(len, messages), default=0) <= MAX_RECORD_BYTES:
            return messages
    return [message if 0 < len(message or b"") <= MAX_RECORD_BYTES else b"" for message in messages]


def _grow(names: dict[Path, str | None]) -> Tree:
    """One path for each field in use, the latest. Branches with none in use are unused leaves."""
    tree: Tree = {}
    latest = {name: path for path, name in names.items() if name not in (None, CONTROL)}
    barred = {path for path, name in names.items() if name and latest.get(name) != path}
    barred |= {path[:depth] for path in barred for depth in range(len(path))}
    used = [(path, name) for name, path in latest.items()]
    for path, name in (*used, *((path, None) for path, name in names.items() if name is None)):
        branch: Any = tree
        for depth, part in enumerate(path, 1):
            if not isinstance(branch, dict) or not _may_join(branch, part):
                break
            if name and depth < len(path):
                branch = branch.setdefault(part, {})
            elif part in branch:
                branch = branch[part]
            else:
                if name or path[:depth] not in barred:
                    branch[part] = name
                break
    return tree


def _may_join(branch: Tree, part: str | int) -> bool:
    """msgspec can't name every field, and takes an array's items in order."""
    if isinstance(part, int):
        return part in branch or (part == len(branch) and (part == 0 or 0 in branch))
    return 0 not in branch and part.isprintable() and not {'"', "\\"} & set(part)


def _spread(structs: list[Any], tree: Tree, columns: dict[str, Column]) -> None:
    flat: list[Any] = functools.reduce(operator.iadd, map(msgspec.structs.astuple, structs), [])
    for at, leaf in enumerate(tree.values()):
        if isinstance(leaf, dict):
            _spread(flat[at :: len(tree)], leaf, columns)
        elif leaf:
            columns[leaf] = flat[at :: len(tree)]
