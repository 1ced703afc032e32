"""Every rule file as one PrometheusRule. `python -m alerts.generate.kubernetes` writes it."""

from pathlib import Path

import yaml

from alerts.generate.yaml_text import dump

PATH = "deploy/kubernetes/prometheusrule.yaml"


def prometheus_rule(project: Path) -> str:
    files = sorted(project.glob("alerts/*.rules.yml"))
    document = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "gdrwatch"},
        "spec": {"groups": [group for file in files for group in yaml.safe_load(file.read_text())["groups"]]},
    }
    return (
        f"# Written from alerts/*.rules.yml by `python -m alerts.generate.kubernetes`. Do not edit.\n{dump(document)}"
    )


if __name__ == "__main__":
    checkout = Path(__file__).resolve().parents[2]
    (checkout / PATH).write_text(prometheus_rule(checkout))
