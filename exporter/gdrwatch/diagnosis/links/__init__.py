"""Links: ports that are down, gone, slow, flapping or losing packets, and the hardware that a node should have."""

from gdrwatch.diagnosis.links import accepting, gpus, history, meters, ports, quality, symptoms

RECORDERS = (*meters.RECORDERS, *history.RECORDERS, *symptoms.RECORDERS)
RULES = (*ports.RULES, *quality.RULES, *gpus.RULES)
AMENDMENTS = (accepting.ACCEPT,)
