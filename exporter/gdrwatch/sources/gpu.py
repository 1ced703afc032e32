"""GPUs, through NVML in a child: its calls take no timeout and can outlive SIGKILL."""

import math
import time

from gdrwatch.config.schema import GpuConfig
from gdrwatch.model.facts import AbsentError, Facts, Sample, SourceError
from gdrwatch.model.gpu import GpuFacts, NvmlAnswer
from gdrwatch.model.kmsg import KMSG, EventKind
from gdrwatch.model.peermem import PEERMEM
from gdrwatch.system.helper import Helper, HelperError

_SURVEY_INTERVALS = 5  # NVLinks take a call each, so they are asked about seldom
_XIDS = (EventKind.XID, EventKind.SXID)  # a link that fails logs one, which brings the next survey forward


class GpuSource:
    def __init__(self, config: GpuConfig) -> None:
        self._timeout = config.timeout * 0.9
        self._helper = Helper("gdrwatch.workers.nvml")
        self._survey_period = (_SURVEY_INTERVALS - 0.5) * config.interval
        self._survey_due = -math.inf
        self._last_xid: int | None = None

    def read(self, facts: Facts) -> Sample[GpuFacts]:
        log = facts.get(KMSG)
        last_xid = max((t.sequences[-1] for t in (log.tallies if log else ()) if t.latest.kind in _XIDS), default=None)
        if survey := time.monotonic() >= self._survey_due or last_xid != self._last_xid:
            self._survey_due, self._last_xid = time.monotonic() + self._survey_period, last_xid
        try:
            answer = self._helper.ask(survey, NvmlAnswer, self._timeout)
        except HelperError as error:
            raise SourceError(f"NVML: {error}") from None
        if answer.facts is None:
            if not answer.absent:
                # A library that no longer matches the driver can only be replaced in a new process.
                self._helper.stop()
                raise SourceError(answer.error)
            peermem = facts.get(PEERMEM)
            hint = "; the host has an NVIDIA driver or GPU, so its GPUs go unseen" if peermem and peermem.nvidia else ""
            raise AbsentError(answer.error + hint)
        if not answer.facts.gpus:
            raise AbsentError("NVML lists no GPUs")
        faults = tuple(f"GPU {gpu.index}: {gpu.error}" for gpu in answer.facts.gpus if gpu.error)
        return Sample(answer.facts, faults, degraded=bool(faults))

    def close(self) -> None:
        """Ends the child, and with it NVML's hold on the driver, which would block a GPU reset."""
        self._helper.close()
