"""What `run` is told beside the detector's settings. Imported by `--help`, so it stays light."""

from typing import Annotated, Literal

from msgspec import Meta, field

from stream_detector.events.roles import FieldOptions
from stream_detector.settings import Duration, Positive, about


class RunOptions(FieldOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where events come from and results go, and what happens around the run."""

    source: Annotated[
        str, about("A file, - for standard input, kafka://host:port/topic or sim://scenario.")
    ] = ""
    to: Annotated[
        str, about("A .jsonl, .csv or .parquet file, - for standard output, or a Kafka URL.")
    ] = "-"
    emit: Annotated[Literal["incidents", "anomalies", "all"], about("What to write.")] = "incidents"
    dead_letters: Annotated[
        str | None,
        about(
            "File for every bad record. With a Kafka source: a topic, by default "
            "GROUP.dead-letters, or `none`."
        ),
    ] = None
    state: Annotated[
        str | None, about("Folder that keeps what was learnt and where the run stopped.")
    ] = None
    snapshot_interval: Annotated[
        Positive, about("The most seconds between a change and its snapshot.")
    ] = 60.0
    speed: Annotated[Positive | None, about("Replay at this multiple of event time.")] = None
    quiet: Annotated[bool, about("Print only warnings and errors to standard error.")] = False

    listen: Annotated[
        str | None,
        about("Serve /metrics, /healthz and /readyz on HOST:PORT."),
    ] = None
    name_incidents: Annotated[
        int,
        Meta(ge=0, le=1000),
        about("Export the N worst open incidents with their key and top feature as metric labels."),
    ] = 0
    incident_linger: Annotated[
        Duration, about("The least time that an incident stays in the metrics, to be scraped.")
    ] = "2m"
    ui: Annotated[bool, about("Serve the live page.")] = False
    ui_listen: Annotated[str, about("HOST:PORT of the live page.")] = "127.0.0.1:0"

    group: Annotated[str | None, about("Consumer group. By default stream-detector.TOPIC.")] = None
    until_end: Annotated[bool, about("Stop at the end that the topic has now.")] = False
    start: Annotated[
        str,
        about("Where a new group starts: earliest, latest or an ISO time."),
    ] = "earliest"
    state_topic: Annotated[
        str | None, about("Compacted topic for the snapshots. By default GROUP.state.")
    ] = None
    seed_state: Annotated[
        str | None, about("State folder of a file replay, whose models a new group starts with.")
    ] = None
    schema_registry: Annotated[
        str | None, about("URL of a Schema Registry. With it, values are read as Avro.")
    ] = None
    kafka: Annotated[dict[str, str], about("A Kafka client setting, as in kcat.")] = field(
        default_factory=dict
    )
