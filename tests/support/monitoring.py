"""Real Prometheus and Alertmanager on loopback, with the shipped configs and shorter durations."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from stream_detector.settings import seconds
from tests.support.broker import free_port
from tests.support.command import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
SPEED_UP = 30


def tool(*names):
    """The path of the first of these programs that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    give_up(f"needs {names[0]} on PATH")


def succeed(*command, **arguments):
    done = subprocess.run(command, capture_output=True, text=True, **arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def get(url):
    """Status and text; status 0 while nothing listens."""
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Scrape:
    """What /metrics says now. Names are without their prefix."""

    def __init__(self, url):
        self.text = get(f"{url}/metrics")[1]
        self.families = list(text_string_to_metric_families(self.text))

    def samples(self, name):
        every = (sample for family in self.families for sample in family.samples)
        return [sample for sample in every if sample.name == f"stream_detector_{name}"]

    def sum(self, name, **labels):
        return sum(s.value for s in self.samples(name) if labels.items() <= s.labels.items())

    def named(self):
        return [sample.labels["key"] for sample in self.samples("incident_score")]


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def shipped(path):
    return (DEPLOY / path).read_text()


def shortened(text):
    return re.sub(r"\b\d+[smh]\b", lambda d: f"{seconds(d[0]) * 1000 // SPEED_UP}ms", text)


def rules():
    groups = yaml.safe_load(shipped("prometheus/rules.yml"))["groups"]
    return [rule for group in groups for rule in group["rules"]]


class Monitoring(contextlib.ExitStack):
    """Scrapes `targets` inside `with`. `notifications` lists what a webhook has received."""

    def __init__(self, folder, targets):
        super().__init__()
        self.folder, self.targets = folder, targets
        self.notifications = []

    def __enter__(self):
        prometheus = tool("prometheus")
        alertmanager = tool("prometheus-alertmanager", "alertmanager")
        try:
            self.url = self._prometheus(prometheus, self._alertmanager(alertmanager))
            wait_for(lambda: len(self.query("up == 1")) == len(self.targets))
        except BaseException:
            self.close()
            raise
        return self

    def api(self, path, **parameters):
        status, text = get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, f"{parameters}: {text}"
        return json.loads(text)["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def firing(self, alertname):
        return self.query(f"ALERTS{{alertname='{alertname}', alertstate='firing'}}")

    def sent(self, alertname, status="firing"):
        wanted = (alertname, status)
        notes = self.notifications
        return [n for n in notes if (n["groupLabels"]["alertname"], n["status"]) == wanted]

    def _webhook(self):
        notifications = self.notifications

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                notifications.append(json.loads(body))
                self.send_response(200)
                self.end_headers()

        server = self.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/"

    def _alertmanager(self, program):
        config = yaml.safe_load(shortened(shipped("alertmanager/alertmanager.yml")))
        config["route"]["group_wait"] = "5s"  # time for a busy machine to score a whole fleet
        [receiver] = config["receivers"]
        [webhook] = receiver["webhook_configs"]
        webhook["url"] = self._webhook()
        storage = f"--storage.path={self.folder / 'alerts'}"
        return self._start(program, config, storage, "--cluster.listen-address=")

    def _prometheus(self, program, alertmanager):
        (self.folder / "rules.yml").write_text(shortened(shipped("prometheus/rules.yml")))
        config = yaml.safe_load(shortened(shipped("prometheus/prometheus.yml")))
        [managers], [job] = config["alerting"]["alertmanagers"], config["scrape_configs"]
        for section, urls in ((managers, [alertmanager]), (job, self.targets)):
            section["static_configs"] = [{"targets": [u.removeprefix("http://") for u in urls]}]
        storage = f"--storage.tsdb.path={self.folder / 'series'}"
        return self._start(program, config, storage, shortened("--rules.alert.resend-delay=1m"))

    def _start(self, program, config, *flags):
        path = self.folder / f"{Path(program).name}.yml"
        path.write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{free_port()}"
        flags += (f"--config.file={path}", f"--web.listen-address={address}", "--log.level=warn")
        self.enter_context(running(program, *flags))
        wait_for(lambda: get(f"http://{address}/-/ready")[0] == 200)
        return f"http://{address}"
