"""Which field of an event does what. Inferred once, then stored with the state."""

from collections.abc import Collection
from typing import Annotated, Literal

import msgspec

from stream_detector.settings import about

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal[".", ","]
CONTROL = "_control"  # the field that makes a record an operator's correction


class FieldOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the user says about the input. What is left unsaid is inferred."""

    key: Annotated[tuple[str, ...], about("Fields that together name the key.")] = ()
    time: Annotated[str | None, about("Field that holds the event time, or DATE,TIME.")] = None
    features: Annotated[tuple[str, ...], about("Fields to judge.")] = ()
    categories: Annotated[tuple[str, ...], about("Fields to judge as categories.")] = ()
    ignore: Annotated[tuple[str, ...], about("Fields to leave out.")] = ()
    keep: Annotated[tuple[str, ...], about("Fields to copy to the output.")] = ()

    format: Annotated[
        Literal["csv", "jsonl", "json", "parquet"] | None,
        about("Format of a file. json is one array, or objects that span lines."),
    ] = None
    encoding: Annotated[str | None, about("Encoding of a text file, such as cp1251.")] = None
    delimiter: Annotated[str | None, about("Character between CSV cells, or `tab`.")] = None
    decimal: Annotated[DecimalMark | None, about("Decimal mark: settles 1,234 and 1.234.")] = None
    date_order: Annotated[DateOrder | None, about("Settles dates such as 01/02/2024.")] = None
    time_format: Annotated[
        str | None, about("s, ms, us, ns, excel, or a strptime pattern such as `%Y%m%d %H%M`.")
    ] = None
    # Not an option of its own: commands copy it from Settings.timezone.
    timezone: Annotated[str, about("Zone of times that name none.")] = "UTC"


class Roles(msgspec.Struct, frozen=True, kw_only=True):
    """The settled roles, and how values are spelt. Nested fields go by dotted path."""

    features: tuple[str, ...]
    key: tuple[str, ...] = ()  # none: one key, or on Kafka the message's own
    time: str | None = None  # none: no times, or on Kafka the message's own
    categories: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    own_key: bool = False  # the first message had a key of its own
    clock: str | None = None  # the time of day, where `time` holds only the date
    left_out: dict[str, str] = {}  # the sample's other fields, each with the reason

    time_format: str | None = None
    date_order: DateOrder | None = None
    decimals: dict[str, DecimalMark] = {}  # by feature, where the sample showed one
    units: dict[str, str] = {}  # by feature: the $ or °C that its values carry
    unproven: tuple[str, ...] = ()  # features that were empty in the sample: text there is missing

    @property
    def time_fields(self) -> tuple[str, ...]:
        return tuple(name for name in (self.time, self.clock) if name)

    @property
    def text_fields(self) -> tuple[str, ...]:
        """The fields in use that are read as they are written, so that 007 stays 007."""
        return (*self.key, *self.time_fields, *self.categories, *self.keep)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.features, *self.text_fields)))

    def __str__(self) -> str:
        """
        >>> print(Roles(features=("temp", "rpm"), key=("pump",), left_out={"fault": "label"}))
        time: none; key: pump; features: temp, rpm; left out: fault (label)
        """
        parts = {
            "time": self.time_fields or ("none",),
            "key": self.key or ("the message's key" if self.own_key else "none",),
            "features": self.features,
            "categories": self.categories,
            "kept": [name + " (not judged)" * (name in self.left_out) for name in self.keep],
            "left out": [f"{n} ({why})" for n, why in self.left_out.items() if n not in self.keep],
        }
        return "; ".join(f"{role}: {listed(names)}" for role, names in parts.items() if names)


def listed(names: Collection[str], most: int = 20) -> str:
    shown = ", ".join(name[:80] for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
