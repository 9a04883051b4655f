"""Writes docs/settings.md from the settings classes: `make settings`."""

from itertools import groupby

from msgspec import inspect as types

from stream_detector.cli.config import FIELDS, bare
from stream_detector.cli.options import default_text, description, flag_names, heading

INTRODUCTION = """\
# Settings

<!-- Generated from the code by `make settings`. -->

Each setting has one name, and can be given in four ways. A flag overrides the environment, which
overrides the file. A misspelt name is refused, with the nearest right one.

| Where | A value | A list | A table |
|---|---|---|---|
| Flag | `--false-alarm-rate 0.01` | `--key site,sensor` | `--direction temp=up,rpm=down` |
| Environment | `STREAM_DETECTOR_FALSE_ALARM_RATE=0.01` | `STREAM_DETECTOR_KEY=site,sensor` | \
`STREAM_DETECTOR_DIRECTION=temp=up` |
| `--config FILE.toml` | `false_alarm_rate = 0.01` | `key = ["site", "sensor"]` | \
`direction = { temp = "up" }` |
| Python, from "Detection" on | `Detector(false_alarm_rate=0.01)` | | \
`Detector(direction={"temp": "up"})` |

A switch is turned on by `--frozen` and off by `--no-frozen`. `STREAM_DETECTOR_CONFIG` names the
file, and `STREAM_DETECTOR_KAFKA_NAME` sets one Kafka client setting. Every command takes the same
file, and ignores what it has no use for.

```toml title="plant.toml"
source = "sim://sensors?events=2000"
false_alarm_rate = 0.0005
timezone = "Europe/Berlin"

[[overrides]]
keys = "pump-00*"
false_alarm_rate = 0.01

[[maintenance]]
start = 2027-01-03T02:00:00
end = 2027-01-03T04:00:00
every = "1w"
```

```sh
stream-detector run --config plant.toml --warmup 20
```
"""
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def limits(kind):
    found = [(sign, getattr(bare(kind), name, None)) for name, sign in BOUNDS.items()]
    shown = [f"{sign} {limit:,.12g}" for sign, limit in found if limit is not None and limit < 1e12]
    return ", ".join(shown)


def code(text):
    return f"`{text}`" if text else ""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |\n" for row in lines
    )


def entries(name):
    """The fields of each entry, for a setting that is a list of tables."""
    kind = getattr(bare(FIELDS[name].type), "item_type", None)
    if not isinstance(kind, types.StructType):
        return ""
    rows = []
    for field in kind.fields:
        default = "" if field.required or field.default is None else str(field.default).lower()
        about = (getattr(field.type, "extra_json_schema", None) or {}).get("description", "")
        rows.append([code(field.name), "required" if field.required else code(default), about])
    about = " ".join(kind.cls.__doc__.split())
    return f"\n`[[{name}]]`: {about}\n\n{table(['Field', 'Default', 'Meaning'], rows)}"


def render():
    page = INTRODUCTION
    for title, group in groupby(FIELDS, heading):
        names = list(group)
        rows = [
            [
                code(name),
                "`SOURCE`" if name == "source" else code(flag_names(name)[0]),
                code(default_text(name)),
                limits(FIELDS[name].type),
                description(name),
            ]
            for name in names
        ]
        page += f"\n## {title}\n\n{table(['Name', 'Flag', 'Default', 'Range', 'Meaning'], rows)}"
        page += "".join(map(entries, names))
    return page


if __name__ == "__main__":
    print(render(), end="")
