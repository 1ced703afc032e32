"""The kernel's log, and NVLink."""

from gdrwatch.diagnosis.kernel import evidence, findings, history, nvlink

RECORDERS = (history.RECORDER, nvlink.RECORDER)
RULES = (findings.RULE, nvlink.RULE)
ANNOTATORS = (evidence.ANNOTATOR,)
AMENDMENTS = (nvlink.ACCEPT_NVLINKS,)
