"""The table of all findings."""

from gdrwatch.model.catalogue import gdr, rdma
from gdrwatch.model.findings import FindingKind

_SUBJECTS = (gdr, rdma)

KINDS: dict[str, FindingKind] = {
    kind.id: kind for subject in _SUBJECTS for kind in vars(subject).values() if isinstance(kind, FindingKind)
}
