"""Users' text stays text, on a terminal and in a spreadsheet."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

# Control characters, line separators, overrides of the writing direction and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: object) -> str:
    r"""One line that can't move the cursor or set a colour. Give it to rich as `Text`.

    >>> print(printable("pump\x1b[2J\n3"))
    pump\x1b[2J\n3
    """
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def inert(column: "pa.Array") -> "pa.Array":
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> import pyarrow as pa
    >>> inert(pa.array(["=1+1", "-12.5", "-1+cmd", "pump"])).to_pylist()
    ["'=1+1", '-12.5', "'-1+cmd", 'pump']
    """
    import pyarrow.compute as pc

    formula = pc.match_substring_regex(column, r"^(\s*[=+\-@]|[\t\r\n])")
    if not pc.any(formula).as_py():
        return column
    number = pc.match_substring_regex(column, r"^[+-]\d*\.?\d+([eE][+-]?\d+)?$")
    return pc.if_else(pc.and_not(formula, number), pc.utf8_replace_slice(column, 0, 0, "'"), column)
