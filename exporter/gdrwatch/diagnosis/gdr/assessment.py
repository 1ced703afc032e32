"""One verdict for each pair of a library and its settings, from the strongest evidence there is."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from gdrwatch.diagnosis.gdr import fingerprints
from gdrwatch.diagnosis.gdr.prediction import Case, Prediction, predict
from gdrwatch.diagnosis.probes import probed_gdr
from gdrwatch.diagnosis.rules import Context
from gdrwatch.model.gdr import Evidence, GdrAssessment, GdrCause, GdrObservation, Verdict
from gdrwatch.model.host import HOST
from gdrwatch.model.nccl import JOBS, LIBRARIES, JobProcess, Origin, version_text
from gdrwatch.model.rdma import RDMA

MAX_JOB_VERDICTS = 64
_MEMORY_CAUSES = (None, GdrCause.NCCL_TOO_OLD, GdrCause.NO_PEER_MEMORY)


class Judged(Struct, frozen=True):
    case: Case
    origin: Origin
    processes: tuple[JobProcess, ...]
    predicted: Verdict
    outcome: Prediction
    evidence: Evidence

    def public(self) -> GdrAssessment:
        off = self.outcome.verdict in (Verdict.DISABLED, Verdict.PARTIAL)
        return GdrAssessment(
            library=self.case.library.path,
            nccl_version=version_text(self.case.library.version),
            verdict=self.outcome.verdict,
            evidence=self.evidence,
            cause=self.outcome.cause if off else None,
            reason=self.outcome.reason,
            origin=self.origin,
            job=self.processes[0].job.name if self.processes else None,
            pids=tuple(process.pid for process in self.processes),
            predicted=self.predicted,
        )


def judge_libraries(context: Context) -> tuple[Judged, ...]:
    return tuple(_judge(context, *entry) for entry in _cases(context))


def _cases(context: Context) -> Iterator[tuple[Case, Origin, tuple[JobProcess, ...]]]:
    facts = context.facts
    host, rdma = facts.get(HOST), facts.get(RDMA)
    if installed := facts.get(LIBRARIES):
        settings = None if installed.settings_error else installed.settings
        for entry in installed.libraries:
            case = Case(library=entry.library, plugin=entry.plugin, settings=settings, host=host, rdma=rdma)
            yield case, entry.origin, ()
    for processes in _ranks_alike(context):
        first = processes[0]
        assert first.library is not None
        case = Case(
            library=first.library,
            plugin=first.plugin,
            settings=first.settings if first.settings_known else None,
            host=host,
            rdma=rdma,
            lacks_verbs=all(process.holds_gpu and process.has_verbs is False for process in processes),
            own_peer_files=first.peer_files,
        )
        yield case, Origin.PROCESS, tuple(processes)


def _ranks_alike(context: Context) -> list[list[JobProcess]]:
    jobs = context.facts.get(JOBS)
    groups: dict[object, list[JobProcess]] = {}
    for process in sorted(jobs.processes if jobs else (), key=lambda process: not process.holds_gpu):
        if process.library is not None:
            settings = process.settings_known and fingerprints.of_settings(process.settings)
            key = (process.job.name, process.library, process.plugin, settings, process.peer_files)
            groups.setdefault(key, []).append(process)
    return list(groups.values())[:MAX_JOB_VERDICTS]


def _judge(context: Context, case: Case, origin: Origin, processes: tuple[JobProcess, ...]) -> Judged:
    prediction = _predict_for(case, processes)
    observation = _probed(context, case, processes)
    # A probe shows whether memory can be registered. It cannot excuse a setting that forbids GDR later on.
    if observation is None or prediction.cause not in _MEMORY_CAUSES:
        return Judged(case, origin, processes, prediction.verdict, prediction, Evidence.PREDICTED)
    outcome = _overridden(prediction, observation, "in a probe")
    return Judged(case, origin, processes, prediction.verdict, outcome, Evidence.PROBE)


def _predict_for(case: Case, processes: tuple[JobProcess, ...]) -> Prediction:
    prediction = predict(case)
    if case.host is not None and (earlier := _earlier_peer_files(case, processes)) is not None:
        then = predict(replace(case, host=replace(case.host, peer_files=earlier)))
        if then.verdict is not prediction.verdict:
            reason = f"the host changed under the running job, and NCCL decides only once; GDR was {then.verdict} then"
            return Prediction(Verdict.UNKNOWN, reason)
    return prediction


def _earlier_peer_files(case: Case, processes: tuple[JobProcess, ...]) -> tuple[str, ...] | None:
    """The host's files when the job took its GPU, if they have changed since."""
    earlier = processes[0].host_peer_files if processes else None
    return earlier if case.host is not None and earlier != case.host.peer_files else None


def _probed(context: Context, case: Case, processes: tuple[JobProcess, ...]) -> GdrObservation | None:
    probed = probed_gdr(context.history)
    if not probed or case.settings is None or case.own_peer_files is not None:
        return None
    if _earlier_peer_files(case, processes) is not None:
        return None
    installed = context.facts.get(LIBRARIES)
    probed_plugins = [entry.plugin for entry in (installed.libraries if installed else ())] or [None]
    if case.plugin not in probed_plugins:
        return None
    key = (case.library.identity, fingerprints.of_settings(case.settings), fingerprints.of_host(context.facts))
    for entry in probed:
        if (entry.library, entry.settings, entry.host) == key and entry.observation.verdict is not Verdict.UNKNOWN:
            return entry.observation
    return None


def _overridden(prediction: Prediction, observation: GdrObservation, where: str) -> Prediction:
    said = f"NCCL itself reported it {observation.verdict} {where}"
    if observation.verdict is Verdict.ENABLED:
        return Prediction(Verdict.ENABLED, said, evidence=observation.lines)
    # The prediction can tell an old library from a missing module; NCCL's own line cannot.
    cause = prediction.cause if observation.cause in _MEMORY_CAUSES and prediction.cause else observation.cause
    reason = prediction.reason if prediction.verdict is observation.verdict else said
    return Prediction(observation.verdict, reason, cause, observation.lines + prediction.evidence, prediction.on_host)
