from gdrwatch.model.catalogue.gdr import GDR_DISABLED
from gdrwatch.model.findings import FindingKind, Severity

GDR_AT_RISK = FindingKind(
    id="gdr_at_risk",
    title="A recent job's NCCL would now run without GPUDirect RDMA",
    meaning=(
        "A job used this NCCL library here in the last 30 days, and the host has since changed so that the same "
        "library would no longer get GPUDirect RDMA. Nothing is slow yet: it will be when that job comes back."
    ),
    impact=(
        "None yet. The next job that spans nodes with this library will be slow without any error, so fix it before "
        "that job returns."
    ),
    severity=Severity.WARNING,
    hold=120,  # modules load one after another at boot
    advice=GDR_DISABLED.advice,
)
