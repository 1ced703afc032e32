"""What changed on the node, and what that does to the NCCL libraries that jobs bring."""

from gdrwatch.diagnosis.changes import history, libraries

RECORDERS = (history.CHANGE_RECORDER, history.ONSET_RECORDER, libraries.RECORDER)
RULES = (libraries.RULE,)
ANNOTATORS = (history.ANNOTATOR,)
