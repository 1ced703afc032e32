from docs.generate import commands, configuration, findings, metrics

_NOTICE = "<!-- Written by `python -m docs.generate`; change the definitions, not this file. -->\n"


def pages() -> dict[str, str]:
    subjects = {"commands": commands, "configuration": configuration, "findings": findings, "metrics": metrics}
    return {f"{name}.md": _NOTICE + subject.page() for name, subject in subjects.items()}
