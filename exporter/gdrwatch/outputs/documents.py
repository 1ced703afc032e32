"""The public JSON."""

import msgspec

from gdrwatch.model.report import Report

VERSION = 1


def encode_document(**fields: object) -> bytes:
    """One versioned JSON object, indented, with a final newline."""
    return msgspec.json.format(msgspec.json.encode({"version": VERSION, **fields})) + b"\n"


def report_document(report: Report) -> bytes:
    return encode_document(**report_fields(report))


def report_fields(report: Report) -> dict[str, object]:
    sources = [
        {
            "name": reading.source,
            "state": reading.state,
            "detail": _valid(reading.detail),
            "gaps": [_valid(gap) for gap in reading.gaps],
        }
        for reading in report.facts
    ]
    return {
        "findings": report.findings,
        "gdr": report.gdr,
        "host_gdr": report.host_gdr,
        "sources": sources,
        "notes": [_valid(note) for note in report.all_notes],
    }


def _valid(text: str) -> str:
    """File names that are not UTF-8 reach us with surrogates, which JSON cannot hold."""
    return text.encode("utf-8", "replace").decode()
