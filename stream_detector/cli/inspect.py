"""`stream-detector inspect`"""

from typing import Annotated, Any

import msgspec
from typer import Argument, Option

from stream_detector.cli import workbench
from stream_detector.cli.options import configurable
from stream_detector.cli.workbench import print_table, say


class Client(msgspec.Struct):
    """Brings in `run`'s -X, from flags, the config and the environment."""

    kafka: dict[str, Any] = {}


@configurable
def command(
    state: Annotated[
        str,
        Argument(
            metavar="STATE",
            help="A state folder, a saved detector or kafka://HOST:PORT/STATE_TOPIC.",
        ),
    ],
    client: Client,
    key: Annotated[str | None, Argument(metavar="[KEY]", help="Show this key's model.")] = None,
    limit: Annotated[int, Option(metavar="N", min=0, max=10**9, help="Keys to list.")] = 20,
    as_json: workbench.Json = False,
) -> None:
    """Show what has been learnt, for all keys or for one."""
    from stream_detector.analysis.inspection import inspect_state, read_detectors

    found = inspect_state(read_detectors(state, client.kafka), key, limit)
    if as_json:
        workbench.print_json(found)
        return
    partitions, models = found["partitions"], found["keys"]
    total = sum(sum(partition["keys"].values()) for partition in partitions)
    if key is None:
        _show_partitions(partitions)
    if key is not None or total == 1:
        for model in models:
            _show_model(model)
        return
    columns = ["key", "partition", "status", "events"]
    print_table(columns, ([model[name] for name in columns] for model in models))
    more = ", or --limit for more" if len(models) < total else ""
    say(f"{len(models):,} of {total:,} keys. Add a key to see its model{more}.")


def _show_partitions(partitions: list[dict[str, Any]]) -> None:
    first = partitions[0]
    say(
        "settings: "
        + ", ".join(f"{n} = {v}" for n, v in first["settings"].items() if n != "centroids"),
        *(
            f"{name}: {', '.join(first[name])}"
            for name in ("features", "categories")
            if first[name]
        ),
        "",
    )
    print_table(
        [
            "partition",
            "events",
            *(f"keys {status}" for status in first["keys"]),
            "open incidents",
            "evictions",
        ],
        (
            [p["partition"], p["events"], *p["keys"].values(), p["open_incidents"], p["evictions"]]
            for p in partitions
        ),
    )


def _show_model(model: dict[str, Any]) -> None:
    name = "the only key" if model["key"] is None else f"key {model['key']}"
    say(
        f"{name} (partition {model['partition']}): {model['status']}, {model['events']:,} events",
        "",
    )
    features = model["features"]
    print_table(
        ["feature", "mean", "spread"], ([n, f["mean"], f["spread"]] for n, f in features.items())
    )
    if model["centroids"]:
        centroids = zip(model["clusters"], model["weights"], model["centroids"], strict=True)
        print_table(
            ["centroid", "weight", *features], ([i, weight, *at] for i, weight, at in centroids)
        )
    if model["thresholds"]:
        print_table(["view", "threshold"], model["thresholds"].items())
