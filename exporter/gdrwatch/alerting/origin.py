"""Where an alert comes from, and the words that every sink shares."""

import os
import socket
from urllib.parse import quote

from msgspec import Struct

from gdrwatch.config.alerting import AlertingConfig
from gdrwatch.model.findings import Finding
from gdrwatch.model.text import plain

_MAX_NAME = 253
_COMMAND_LEAD = " Start with: "
CHECK = "sudo gdrwatch check"  # prints the evidence, and the advice with its values


class Origin(Struct, frozen=True):
    node: str
    cluster: str = ""
    url: str = ""


def origin_of(config: AlertingConfig) -> Origin:
    node = plain(config.node_name or os.environ.get("NODE_NAME") or socket.gethostname(), _MAX_NAME)
    url = (config.external_url or "").replace("{node}", quote(node, safe=""))
    return Origin(node, plain(config.cluster or "", _MAX_NAME), url)


def fix_and_command(finding: Finding) -> tuple[str, str]:
    fix, _, command = finding.fix.partition(_COMMAND_LEAD)
    return fix, command or CHECK


def cause_note(finding: Finding) -> str:
    return f" ({finding.cause})" if finding.cause else ""
