import pytest

from tests.alerts.shipped import ALERTS, load, promtool, rule_files, rules

YAML_FILES = {path: load(path) for path in sorted(ALERTS.rglob("*.yml"))}
CASE_FILES = [path for path, content in YAML_FILES.items() if "tests" in content]


@pytest.mark.real
def test_the_example_and_its_rules_are_valid():
    promtool("check", "config", "--lint-fatal", ALERTS / "prometheus.yml")


@pytest.mark.real
@pytest.mark.parametrize("path", CASE_FILES, ids=lambda path: path.name)
def test_the_rules_pass_their_cases(path):
    promtool("test", "rules", path)


def test_the_example_loads_every_rule_file():
    assert {path for path, content in YAML_FILES.items() if "groups" in content} == set(rule_files())


def test_each_alert_has_a_case_that_fires_and_one_that_does_not():
    tested = {
        (case["alertname"], bool(case.get("exp_alerts")))
        for path in CASE_FILES
        for test in YAML_FILES[path]["tests"]
        for case in test.get("alert_rule_test", ())
    }
    wanted = {(rule["alert"], fires) for rule in rules() if "alert" in rule for fires in (True, False)}
    assert tested == wanted - {("GdrwatchHeartbeat", False)}
