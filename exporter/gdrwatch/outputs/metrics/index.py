"""The table of collectors, in the order of the page."""

from gdrwatch.outputs.metrics import (
    alerting,
    daemon,
    fabric,
    gdr,
    gpu,
    jobs,
    kernel,
    links,
    pauses,
    peers,
    probes,
    rdma,
    sshd,
    topology,
)

SUBJECTS = (daemon, alerting, gdr, jobs, gpu, topology, kernel, sshd, probes, fabric, peers, pauses, links, rdma)

COLLECTORS = tuple(collector for subject in SUBJECTS for collector in subject.COLLECTORS)
