"""One verdict for each pair of a library and its settings, from the strongest evidence there is."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from gdrwatch.diagnosis.gdr import distance, fingerprints
from gdrwatch.diagnosis.gdr.prediction import MEMORY_CAUSES, Case, Prediction, predict
from gdrwatch.diagnosis.log_gdr import observe
from gdrwatch.diagnosis.probes import probed_gdr
from gdrwatch.diagnosis.rules import Context
from gdrwatch.model.gdr import Evidence, GdrAssessment, GdrCause, GdrObservation, Verdict
from gdrwatch.model.host import HOST
from gdrwatch.model.live_logs import LOGS
from gdrwatch.model.nccl import JOBS, LIBRARIES, JobProcess, Library, Origin, parse_version, version_text
from gdrwatch.model.nccl_log import NcclLog
from gdrwatch.model.rdma import RDMA

MAX_JOB_VERDICTS = 64


class Judged(Struct, frozen=True):
    case: Case
    origin: Origin
    processes: tuple[JobProcess, ...]
    predicted: Verdict
    outcome: Prediction
    evidence: Evidence
    one_node: bool = False

    def public(self) -> GdrAssessment:
        off = self.outcome.verdict in (Verdict.DISABLED, Verdict.PARTIAL)
        return GdrAssessment(
            library=self.case.library.path or None,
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
    live = context.facts.get(LOGS)
    logs = {job.job: job.nccl for job in live.jobs if job.nccl} if live else {}
    judged = [_judge(context, *entry) for entry in _cases(context, logs)]
    return tuple(_with_log(entry, logs, judged) for entry in judged)


def _cases(context: Context, logs: dict[str, NcclLog]) -> Iterator[tuple[Case, Origin, tuple[JobProcess, ...]]]:
    facts = context.facts
    host, rdma = facts.get(HOST), facts.get(RDMA)
    if installed := facts.get(LIBRARIES):
        settings = None if installed.settings_error else installed.settings
        for entry in installed.libraries:
            case = Case(library=entry.library, plugin=entry.plugin, settings=settings, host=host, rdma=rdma)
            yield case, entry.origin, ()
    for processes in _ranks_alike(context, logs):
        first = processes[0]
        case = Case(
            library=first.library or Library(path="", version=parse_version(logs[first.job.name].nccl_version)),
            plugin=first.plugin,
            settings=first.settings if first.settings_known else None,
            host=host,
            rdma=rdma,
            lacks_verbs=first.holds_gpu and first.has_verbs is False,
            lacks_devices=first.has_devices is False,
            own_peer_files=first.peer_files,
        )
        yield case, Origin.PROCESS, tuple(processes)


def _ranks_alike(context: Context, logs: dict[str, NcclLog]) -> list[list[JobProcess]]:
    jobs = context.facts.get(JOBS)
    if jobs is None:
        return []
    with_library = {process.job.name for process in jobs.processes if process.library}
    groups: dict[object, list[JobProcess]] = {}
    for process in sorted(jobs.processes + jobs.log_writers, key=lambda process: not process.holds_gpu):
        name = process.job.name
        if process.library is not None:
            settings = process.settings_known and fingerprints.of_settings(process.settings)
            groups.setdefault((name, process.library, process.plugin, settings, process.peer_files), []).append(process)
        elif name not in with_library and name in logs and logs[name].gdr is not Verdict.UNKNOWN:
            groups.setdefault(name, []).append(process)
    return list(groups.values())[:MAX_JOB_VERDICTS]


def _judge(context: Context, case: Case, origin: Origin, processes: tuple[JobProcess, ...]) -> Judged:
    if not case.library.path:
        unseen = Prediction(Verdict.UNKNOWN, "its library was not seen")
        return Judged(case, origin, processes, Verdict.UNKNOWN, unseen, Evidence.PREDICTED)
    prediction = _predict_for(context, case, processes)
    one_node = bool(processes) and all(process.job.nodes == 1 for process in processes)
    observation = _probed(context, case, processes)
    # A probe shows whether memory can be registered. It cannot excuse a setting that forbids GDR later on.
    if observation is None or prediction.cause not in MEMORY_CAUSES:
        return Judged(case, origin, processes, prediction.verdict, prediction, Evidence.PREDICTED, one_node)
    outcome = _overridden(prediction, observation, "in a probe")
    return Judged(case, origin, processes, prediction.verdict, outcome, Evidence.PROBE, one_node)


def _predict_for(context: Context, case: Case, processes: tuple[JobProcess, ...]) -> Prediction:
    prediction = predict(case)
    if case.host is not None and (earlier := _earlier_peer_files(case, processes)) is not None:
        then = predict(replace(case, host=replace(case.host, peer_files=earlier)))
        if then.verdict is not prediction.verdict:
            reason = f"the host changed under the running job, and NCCL decides only once; GDR was {then.verdict} then"
            return Prediction(Verdict.UNKNOWN, reason)
    return distance.refine(context, case, prediction)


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


def _with_log(entry: Judged, logs: dict[str, NcclLog], everyone: list[Judged]) -> Judged:
    """A job writes its own log, so the log speaks for that job alone, never for the operator's libraries."""
    log = logs.get(entry.processes[0].job.name) if entry.processes else None
    if log is None or not _is_about(log, entry, everyone):
        return entry
    no_network = log.channel_gdr is Verdict.UNKNOWN
    one_node = entry.one_node if log.nodes is None else log.nodes == 1 and no_network and not _spans_nodes(entry)
    # "Enabled for HCA" comes before the settings that can still forbid GDR; only channel lines outrank those.
    excused = log.gdr is Verdict.ENABLED and no_network and entry.outcome.cause not in MEMORY_CAUSES
    if log.gdr is Verdict.UNKNOWN or excused:
        return replace(entry, one_node=one_node)
    observation = observe(log)
    outcome = _overridden(entry.outcome, observation, "in the job's log")
    if entry.outcome.verdict is not observation.verdict or outcome.cause is not entry.outcome.cause:
        outcome = replace(outcome, on_host=False)
    return replace(entry, outcome=outcome, evidence=Evidence.LOG, one_node=one_node)


def _spans_nodes(entry: Judged) -> bool:
    return any((process.job.nodes or 1) > 1 for process in entry.processes)


def _is_about(log: NcclLog, entry: Judged, everyone: list[Judged]) -> bool:
    """Where a job has several libraries, its log is about the one whose version it prints."""
    job = entry.processes[0].job.name
    versions = {
        other.case.library.version for other in everyone if other.processes and other.processes[0].job.name == job
    }
    logged = parse_version(log.nccl_version)
    return logged not in versions or logged == entry.case.library.version


def _overridden(prediction: Prediction, observation: GdrObservation, where: str) -> Prediction:
    said = f"NCCL itself reported it {observation.verdict} {where}"
    if observation.cause is GdrCause.SOCKET_FALLBACK:
        said = f"NCCL itself reported that {where}"
    if prediction.verdict not in (observation.verdict, Verdict.UNKNOWN):
        said += f", against the prediction ({prediction.verdict}: {prediction.reason})"
    if observation.verdict is Verdict.ENABLED:
        return Prediction(Verdict.ENABLED, said, evidence=observation.lines)
    # The prediction can tell an old library from a missing module; NCCL's own line cannot.
    cause = prediction.cause if observation.cause in MEMORY_CAUSES and prediction.cause else observation.cause
    agreed = prediction.verdict is observation.verdict and prediction.cause is cause
    evidence = observation.lines + prediction.evidence
    return Prediction(observation.verdict, prediction.reason if agreed else said, cause, evidence, prediction.on_host)
