"""What can be checked of deploy/ without a container engine, a cluster or Grafana."""

import json
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from stream_detector.cli.config import gather
from stream_detector.cli.options import build
from stream_detector.service.options import RunOptions
from tests.support.monitoring import DEPLOY, rules, shipped, succeed, tool

ALERTS = {rule["alert"]: rule for rule in rules() if "alert" in rule}


def test_prometheus_accepts_the_config_and_the_rules_pass_their_tests():
    succeed(tool("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    succeed(tool("promtool"), "test", "rules", DEPLOY / "prometheus/rules.test.yml")


@pytest.mark.parametrize("name", ALERTS)
def test_an_alert_is_tested_quiet_and_firing_and_has_a_runbook(name):
    tests = yaml.safe_load(shipped("prometheus/rules.test.yml"))["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {"exp_alerts" in case for case in cases if case["alertname"] == name} == {True, False}
    page, anchor = ALERTS[name]["annotations"]["runbook_url"].split("#")
    assert anchor == name.lower()
    assert f"### {name}\n" in (DEPLOY.parent / page).read_text()


def test_alertmanager_accepts_the_config():
    succeed(tool("amtool"), "check-config", DEPLOY / "alertmanager/alertmanager.yml")


def test_compose_stack_is_whole_and_listens_on_loopback_only():
    plugin = [Path(home, "docker/cli-plugins") for home in ("/usr/libexec", "/usr/local/lib")]
    compose = tool("docker-compose", *(folder / "docker-compose" for folder in plugin))
    succeed(compose, "-f", DEPLOY / "compose.yml", "config", "--quiet")

    services = yaml.safe_load(shipped("compose.yml"))["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all((DEPLOY / v.split(":")[0]).is_dir() for v in service.get("volumes", []))
    [job] = yaml.safe_load(shipped("prometheus/prometheus.yml"))["scrape_configs"]
    for target in job["static_configs"][0]["targets"]:
        host, port = target.split(":")
        assert f"--listen 0.0.0.0:{port}" in services[host]["command"]


def test_grafana_is_pointed_at_the_dashboard():
    grafana = yaml.safe_load(shipped("compose.yml"))["services"]["grafana"]
    provisioned = yaml.safe_load(shipped("grafana/provisioning/dashboards/stream-detector.yml"))
    [provider] = provisioned["providers"]
    assert f"./grafana/dashboards:{provider['options']['path']}:ro" in grafana["volumes"]

    panels = json.loads(shipped("grafana/dashboards/stream-detector.json"))["panels"]
    cells = [
        (x, y)
        for box in (panel["gridPos"] for panel in panels)
        for x in range(box["x"], box["x"] + box["w"])
        for y in range(box["y"], box["y"] + box["h"])
    ]
    assert len(cells) == len(set(cells)), "panels overlap"


def test_kubernetes_manifests_fit_the_schemas_and_the_command(tmp_path):
    manifests = {
        m["kind"]: m for m in yaml.safe_load_all(shipped("kubernetes/stream-detector.yml"))
    }
    for manifest in manifests.values():
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    config = tmp_path / "config.toml"
    config.write_text(manifests["ConfigMap"]["data"]["config.toml"])
    assert build(RunOptions, gather({}, config)).source.startswith("kafka://")


def test_systemd_accepts_the_unit_and_the_command_its_config(tmp_path):
    unit = tmp_path / "stream-detector.service"
    installed = "/opt/stream-detector/bin/stream-detector"  # verify wants the program to exist
    unit.write_text(shipped(f"systemd/{unit.name}").replace(installed, sys.executable))
    assert unit.name not in succeed(tool("systemd-analyze"), "verify", unit).stderr
    options = build(RunOptions, gather({}, DEPLOY / "systemd/config.toml"))
    assert options.listen.startswith("127.0.0.1:")
