"""What a field's name says about its role."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from stream_detector.errors import SettingsError
from stream_detector.events.roles import listed
from stream_detector.settings import unknown_name

PAYERS = "card|cc|pan|account|acct|customer|cust"
# In the order in which they are preferred as the key.
ENTITIES = (
    f"key|sensor|device|{PAYERS}|machine|host|hostname|server|user|"
    "instance|node|meter|station|asset|equipment|pump|turbine|motor|engine|vehicle|truck|probe|"
    "series|entity|client|member|wallet|serial|mac|patient|symbol|ticker|service|pod|container|"
    "terminal|store|site|room|plant|well|mote|inverter|robot|drone|vessel|beacon|building|"
    "cluster"
)
ID = "id|uuid|guid|no|nr|num|number|ref|reference"
EVENTS = (
    "transaction|trans|txn|tx|trx|event|order|payment|request|message|msg|record|reading|trace|"
    "span|invoice|receipt|transfer|correlation|trade|measurement|sample|observation"
)
LABELS = (
    "labels?|anomaly|anomalies|anomalous|outlier|fraud|fraudulent|fault|faulty|failure|attack|"
    "changepoint|change point|ground truth|abnormal"
)
PATTERNS = {
    "event time": r"((event|reading|transaction) )?(time ?stamp|date ?time|time|ts)"
    r"( utc| [mun]?s)?",
    "time": r"(.* )?(time ?stamp|date ?time|ts|date|epoch|zeit|zeitstempel|datum|fecha)( .*)?"
    r"|.* at|t|ds|dt|when|created|updated|seconds|elapsed( time)?( [mun]?s| secs?| seconds)?",
    "duration": r"(.* )?(duration|elapsed|length|took|runtime|uptime)( .*)?",
    "calendar": r"(.* )?(date|datum|fecha|month|period)( .*)?|ds|yearmonth",
    "maybe time": r"(.* )?time( .*)?",
    "row number": rf"|unnamed \d+|index|idx|i|(row|line|seq|sequence|s)( ?({ID}|index))?|no|nr"
    r"|level 0|index level \d+|offset|partition|step",
    "event id": rf"id|uuid|guid|(.* )?({EVENTS}) ?({ID})|transaction|txn|tx|ref|reference",
    "id": rf"(.* )?({ID})|id .*|(.* )?(phone|iban|imei|ssn|ip)"
    r"|(merchant|product|item|session|batch|employee)id",
    "label": rf"(is ?)?({LABELS})( (type|kind|class|flag|name|score))?|(.* )?label|class|y true",
    "maybe label": rf"(.* )?({LABELS})|target|truth|is (normal|spike)|(.* )?(injected|planted)"
    r"|(.* )?(fraud|anomaly|outlier) .*|(is )?(chargeback|disputed|defective|malicious|laundering)",
    "numbered label": r"((true|actual) )?(cluster|blob)|true (class|group)",
    "binary label": r"y|gt|normal|outcome",
    "metric": r"(metric|measurement|measure|variable|parameter|channel|signal|tag|quantity|"
    r"(sensor|reading|value) type|field|kpi)( ?(name|id|type))?",
    "value": r"((metric|measurement|sensor) )?value|val|reading|v",
    "unit": r"(.* )?units?|uom",
    "payer": f"{PAYERS}|user|client",
    "source": r"name|source|location|place",
    "part of a date": r"year|month|day|hour|minute|weekday|day of week|dow|day name|nanos"
    r"|(.* )?exp(iry)? (month|year)",
    "version": r"(.* )?(version|firmware)",
    "code": r"(.* )?(mcc|zip|zipcode|postcode|code|port|sku|last ?4|card bin|pid|protocol)",
    "category": r"(.* )?(merchant|country|city|region|state|status|category|type|kind|mode|"
    r"currency|ccy|channel|method|brand|product|browser|os|gender|season)( (id|name|code))?|shift",
    "remark": r"(.* )?(notes?|comments?|remarks?|description|message|msg|text|memo|error|units?|"
    r"uom|version|schema|firmware|email|url)",
}


def words(name: str) -> str:
    """
    >>> words(" Sensor_ID"), words("meta.deviceId")
    ('sensor id', 'meta device id')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def says(name: str, meaning: str) -> bool:
    """Whether the name, or the last part of its path, has one of the meanings in PATTERNS."""
    spellings = {name, name.rpartition(".")[2] or name}
    return any(re.fullmatch(PATTERNS[meaning], words(spelling)) for spelling in spellings)


def is_unnamed(name: str) -> bool:
    """A column of a file without a header, or of an array."""
    return bool(re.fullmatch(r"(column)?\d+", name))


def entity_rank(name: str) -> int | None:
    """For names such as `sensor`, `cardId` and `device.name`: the lower, the likelier a key."""
    found = re.fullmatch(rf"(?:.* )?({ENTITIES})(?: ?(?:{ID}|name|key))?", words(name))
    return ENTITIES.split("|").index(found[1]) if found else None


def folded(name: str) -> str:
    """The same for names that differ only in case, padding and what parts their words."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """For each wanted name that is present, its spelling there. An exact match comes first."""
    wanted, present = list(wanted), dict.fromkeys(present)
    taken = set(wanted)
    loose = {folded(name): name for name in present if name not in taken}
    found = {name: name if name in present else loose.get(folded(name)) for name in wanted}
    return {name: spelling for name, spelling in found.items() if spelling is not None}


def find_fields(
    wanted: Iterable[str], present: Iterable[str], option: str, may_come: bool = False
) -> tuple[str, ...]:
    """The input's spelling of the fields that an option names.

    A live source's first record may lack a field, so there only a likely misspelling is refused.
    """
    wanted, present = list(wanted), list(present)
    found = match_names(wanted, present)
    others = [name for name in present if name not in found.values()]
    for name in wanted:
        if name not in found and (not may_come or difflib.get_close_matches(name, others, 1, 0.7)):
            problem = unknown_name("field", name, present)
            raise SettingsError(f"--{option}: {problem} (the input has {listed(present)})")
    return tuple(dict.fromkeys(found.get(name, name) for name in wanted))
