"""One alerting rule for each finding."""

import textwrap
from collections.abc import Iterable

from alerts.generate.advice import by_cause, fields, filled, remedy
from alerts.generate.yaml_text import NOTICE, dump
from gdrwatch.alerting.alertmanager.notices import alert_name
from gdrwatch.alerting.origin import CHECK
from gdrwatch.model.findings import Advice, FindingKind

NO_ADVICE = "See the runbook."
PORT_FIELDS = {"port", "device", "number"}  # those that follow from a subject such as mlx5_0/1

# The records share the alerts' group, so that a page does not wait for a second evaluation.
_HEAD = f"""\
# {NOTICE}
# No rule here has a `for`: the daemon holds each finding before it exports it, and sets its severity.
groups:
  - name: gdrwatch-findings
    interval: 10s
    rules:
      # A silence runs to its end even if its daemon stops answering, since maintenance often means a reboot.
      - record: gdrwatch:silence:until_timestamp_seconds
        expr: |-
          (gdrwatch_silence_end_timestamp_seconds or gdrwatch_silenced * time()) and gdrwatch_silenced == 1
          or
          (gdrwatch:silence:until_timestamp_seconds > time() unless on (job, cluster, instance) gdrwatch_build_info)

      # A failed scrape is not a recovery: a finding stays until its node answers again or is no longer a target.
      # Nor is a reboot: the grace after boot holds back only what is new.
      - record: gdrwatch:finding:node
        expr: |-
          (
            gdrwatch_finding{{severity=~"warning|critical"}}
            or
            (gdrwatch:finding:node and on (job, cluster, instance) up == 0)
          )
          unless on (job, cluster, instance) gdrwatch:silence:until_timestamp_seconds
          or
          (gdrwatch:finding:node and on (job, cluster, instance) gdrwatch_boot_grace == 1)

      # A job is one series, which counts its nodes. A process group's or a guest sshd's name holds on one node only.
      - record: gdrwatch:finding:nodes
        expr: |-
          gdrwatch:finding:node{{scope="node"}}
          or
          gdrwatch:finding:node{{subject=~"pgid:.*|guest-.*"}}
          or
          count by (job, cluster, id, severity, scope, subject, cause) (
            gdrwatch:finding:node{{scope="job", subject!~"pgid:.*|guest-.*"}}
          )
"""

_WHERE = """\
{{ $labels.subject }} on {{ with $labels.instance }}{{ . }}{{ else }}
{{- printf "gdrwatch:finding:node{job=%q,cluster=%q,id=%q,subject=%q,cause=%q}" \
$labels.job $labels.cluster $labels.id $labels.subject $labels.cause \
| query | sortByLabel "instance" | first | label "instance" }}
{{- if gt $value 1.0 }} ({{ $value }} nodes in all){{ end }}{{ end }}
{{- with $labels.cause }}, cause {{ . }}{{ end }}"""

_RUNBOOKS = '{{ or $externalLabels.gdrwatch_runbooks "docs/runbooks" }}'
_IS_PORT = 'match "^[a-zA-Z0-9_][a-zA-Z0-9_.-]*/[0-9]+$" $labels.subject'
_FROM_PORT = {
    "port": "{{ $labels.subject }}",
    "device": '{{ reReplaceAll "/.*" "" $labels.subject }}',
    "number": '{{ reReplaceAll ".*/" "" $labels.subject }}',
}


def _literal(text: str) -> str:
    return text.replace("{{", '{{ "{{" }}')


def _command(advice: Advice) -> str:
    needed = fields(advice.command)
    if not advice.command or not needed <= PORT_FIELDS:
        return CHECK
    if not needed:
        return _literal(filled(advice.command))
    return "{{ if " + _IS_PORT + " }}" + filled(advice.command, _FROM_PORT) + "{{ else }}" + CHECK + "{{ end }}"


def _switch(texts: dict[str, str], otherwise: str) -> str:
    """A template that picks a text by the alert's cause."""
    lines: list[str] = []
    for cause, text in texts.items():
        if text != otherwise:
            lines += [f'{{{{- {"else if" if lines else "if"} eq $labels.cause "{cause}" -}}}}', text]
    return "\n".join([*lines, "{{- else -}}", otherwise, "{{- end -}}"]) if lines else otherwise


def _rule(kind: FindingKind) -> dict[str, object]:
    causes, general = by_cause(kind), kind.advice.get(None, Advice(fix=NO_ADVICE))
    return {
        "alert": alert_name(kind.id),
        "expr": f'gdrwatch:finding:nodes{{id="{kind.id}"}}',
        "annotations": {
            "summary": f"{_literal(kind.title)}: {_WHERE}",
            "description": _literal(kind.meaning),
            "command": _switch({cause: _command(advice) for cause, advice in causes.items()}, _command(general)),
            "fix": _switch(
                {cause: _literal(remedy(advice)) for cause, advice in causes.items()}, _literal(remedy(general))
            ),
            "runbook_url": f"{_RUNBOOKS}/{alert_name(kind.id)}.md",
        },
    }


def rule_file(kinds: Iterable[FindingKind]) -> str:
    return "\n".join([_HEAD, *(textwrap.indent(dump([_rule(kind)]), " " * 6) for kind in kinds)])
