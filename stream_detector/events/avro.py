"""Avro messages in Confluent's framing: a zero byte, the schema's id in four, and the datum."""

import base64
import http.client
import io
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

import fastavro
import msgspec

from stream_detector.errors import InputError, SettingsError

PREFIX_BYTES = 5
ATTEMPTS = 5
_JSON = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
_SCHEMA_NOT_FOUND = 40403  # any other 404 says that the URL is not a registry's


class AvroError(Exception):
    """One message can't be read. `reason` is one of REJECT_REASONS."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason, self.detail = reason, detail


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] = []


class Registry:
    """Reads each message with the schema that wrote it, so fields go by name as schemas evolve."""

    def __init__(self, url: str) -> None:
        parts = urllib.parse.urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise SettingsError("schema_registry is a URL such as https://USER:PASSWORD@HOST:PORT")
        user, _, host = parts.netloc.rpartition("@")
        self._url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        self._credentials = base64.b64encode(urllib.parse.unquote_to_bytes(user)).decode()
        self._schemas: dict[bytes, Any] = {}
        self._refused: dict[bytes, AvroError] = {}

    def forget_refusals(self) -> None:
        """An id that is unknown now may be registered later."""
        self._refused.clear()

    def to_json(self, message: bytes) -> bytes:
        """AvroError for a bad message; InputError if the registry fails."""
        prefix = message[:PREFIX_BYTES]
        schema = self._schemas.get(prefix) or self._learn(prefix)
        stream = io.BytesIO(message)
        stream.seek(PREFIX_BYTES)
        try:
            text = _JSON.encode(fastavro.schemaless_reader(stream, schema))
        except RecursionError:
            raise AvroError("too_deep", "the Avro datum is nested too deeply") from None
        except Exception:  # fastavro reports damage with whatever error it runs into
            raise AvroError("syntax", "the bytes don't fit their Avro schema") from None
        if stream.tell() != len(message):
            raise AvroError("syntax", "bytes are left over after the Avro datum")
        return text

    def _learn(self, prefix: bytes) -> Any:
        if len(prefix) < PREFIX_BYTES:
            raise AvroError("syntax", "too short to hold a schema id")
        if prefix not in self._refused:
            try:
                path = f"schemas/ids/{int.from_bytes(prefix[1:], signed=True)}"
                self._schemas[prefix] = self._parse(path, {}, set())
                return self._schemas[prefix]
            except AvroError as error:
                self._refused[prefix] = error
        raise self._refused[prefix].with_traceback(None)

    def _parse(self, path: str, named: dict[str, Any], seen: set[str]) -> Any:
        seen.add(path)
        answer = self._get(path)
        if answer.schema_type != "AVRO":
            raise AvroError("schema", f"{path} is {answer.schema_type}, not Avro")
        for each in answer.references:
            inner = f"subjects/{urllib.parse.quote(each.subject, safe='')}/versions/{each.version}"
            if inner not in seen:
                self._parse(inner, named, seen)
        try:
            return fastavro.parse_schema(msgspec.json.decode(answer.schema), named)
        except Exception as error:
            raise AvroError("schema", f"{path} is no valid Avro schema: {error}") from None

    def _get(self, path: str) -> _Answer:
        accept = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        request = urllib.request.Request(f"{self._url}/{path}", headers=accept)
        if self._credentials:
            request.add_unredirected_header("Authorization", f"Basic {self._credentials}")
        for attempt in range(ATTEMPTS):
            time.sleep(0.1 * (2**attempt - 1))
            try:
                with urllib.request.urlopen(request, timeout=5) as response:
                    return msgspec.json.decode(response.read(16 << 20), type=_Answer)
            except urllib.error.HTTPError as error:
                if error.code == 404 and b"%d" % _SCHEMA_NOT_FOUND in error.read(4096):
                    raise AvroError("schema", f"the registry has no {path}") from None
                cause = f"HTTP {error.code} {error.reason}"
                if error.code < 500 and error.code != 429:
                    break
            except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
                cause = str(getattr(error, "reason", error))
        raise InputError(f"can't get {path} from the Schema Registry at {self._url}: {cause}")
