"""The table of collectors, in the order of the page."""

from gdrwatch.outputs.metrics import alerting, daemon, gdr, gpu, kernel, links, probes, rdma, sshd, topology

_SUBJECTS = (daemon, alerting, gdr, gpu, topology, kernel, sshd, probes, links, rdma)

COLLECTORS = tuple(collector for subject in _SUBJECTS for collector in subject.COLLECTORS)
