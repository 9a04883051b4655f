"""A local server with the read side of a Confluent-style Schema Registry's HTTP interface."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro


class LocalRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests = {}, []
        self.failures = []  # statuses to answer with first

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, schema, named=None, **more):
        """A function that frames a datum under the new id."""
        number, parsed = len(self.answers) + 1, fastavro.parse_schema(schema, named)
        self.answers[f"/schemas/ids/{number}"] = {"schema": json.dumps(schema), **more}

        def frame(datum):
            stream = io.BytesIO()
            fastavro.schemaless_writer(stream, parsed, datum)
            return number.to_bytes(5) + stream.getvalue()

        return frame


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        status, answer = 200, self.server.answers.get(self.path)
        if self.server.failures:
            status, answer = self.server.failures.pop(0), {"message": "failed"}
        elif answer is None:
            code = 40403 if self.path.startswith("/schemas/ids/") else 404
            status, answer = 404, {"error_code": code, "message": "not found"}
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


def record(name="Reading", **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}
