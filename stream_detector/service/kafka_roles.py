"""The field roles of a whole group, settled once."""

import logging
import time
from collections.abc import Iterator

from stream_detector.connectors.kafka.decoding import decode, looks_like_avro
from stream_detector.connectors.kafka.snapshots import Agreement
from stream_detector.connectors.kafka.wire import Messages
from stream_detector.errors import StateError
from stream_detector.events.avro import Registry
from stream_detector.events.batch import Batch
from stream_detector.events.decoding import Decoder
from stream_detector.events.roles import FieldOptions, Roles
from stream_detector.service.kafka_partition import Group
from stream_detector.settings import as_stored

log = logging.getLogger("stream_detector")
ASK_SECONDS = 2.0


class GroupDecoder:
    """Workers see different first events, so each proposes roles, and all adopt the first.

    Until then messages are only looked at. Were they rejected and committed, a wrong option
    would turn a whole topic into dead letters.
    """

    def __init__(
        self, group: Group, fields: FieldOptions, roles: Roles | None, registry: Registry | None
    ) -> None:
        self._group, self._fields, self._registry = group, fields, registry
        self._decoder = self._fixed(roles) if roles else Decoder(fields, live=True)
        self.roles = roles  # once agreed
        self.looked_at: dict[int, int] = {}  # up to this offset, by partition
        self._asked, self._avro_told = time.monotonic(), False

    def _fixed(self, roles: Roles) -> Decoder:
        """One that takes no sample: the message that a restart begins with must change nothing."""
        for option, stored in (("key", roles.key), ("time", roles.time_fields)):
            if getattr(self._fields, option) and not stored:
                raise StateError(
                    f"this group's models go by each message's own {option}, not by a field; "
                    f"leave out --{option}, or start with a new --group and state"
                )
        return Decoder(self._fields, roles, live=True)

    def decode(self, messages: Messages, partition: int) -> list[Batch]:
        if not (self.roles or self._registry or self._avro_told) and looks_like_avro(messages):
            self._avro_told = True
            log.warning("the values look like Avro, which needs --schema-registry")
        return decode(self._decoder, messages, partition, self._registry)

    def agree(self, exhausted: bool) -> Iterator[None]:
        """Set `roles` if they can be had. `exhausted` says that no more messages will come."""
        group, proposed = self._group, self._decoder.roles
        if proposed:
            proposal = Agreement(
                topic=group.topic.name,
                partitions=group.first_partitions,
                roles=proposed,
                settings=as_stored(group.settings),
            )
            group.store.propose(proposal, group.transactions)
        elif not exhausted and time.monotonic() - self._asked < ASK_SECONDS:
            return
        self._asked = time.monotonic()
        if agreement := (yield from group.store.agreement()):
            self.roles = agreement.roles
            if self.roles != proposed:
                self._decoder = self._fixed(self.roles)
        elif exhausted:
            self._decoder.finish()
