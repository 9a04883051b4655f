"""Which field of an event does what. Inferred once, then stored with the state."""

from typing import Annotated

import msgspec

from stream_detector.settings import about


class FieldOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the user says about the input. What is left unsaid is inferred."""

    key: Annotated[tuple[str, ...], about("Fields that together name the key.")] = ()
    time: Annotated[str | None, about("Field that holds the event time.")] = None
    features: Annotated[tuple[str, ...], about("Fields to judge.")] = ()
    categories: Annotated[tuple[str, ...], about("Fields to judge as categories.")] = ()
    ignore: Annotated[tuple[str, ...], about("Fields to leave out.")] = ()
    keep: Annotated[tuple[str, ...], about("Fields to copy to the output.")] = ()


class Roles(msgspec.Struct, frozen=True, kw_only=True):
    """The settled roles. Nested fields go by dotted path."""

    features: tuple[str, ...]
    key: tuple[str, ...] = ()  # none: one key, or on Kafka the message's own
    time: str | None = None  # none: no times, or on Kafka the message's own
    categories: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
