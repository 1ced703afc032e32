"""How soon the daemon names the rank that hangs a real four-rank Gloo job, and that it leaves mere pauses alone.

Run from the project's root, with PyTorch on PYTHONPATH: python -m benchmarks.hangs [--hang-after 180]
Exits 1 if a rank is named wrongly or over a minute late, or if a pause is reported.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from gdrwatch.config.schema import Config
from tests.support.daemon import running_daemon
from tests.support.training import CULPRIT, HANGS, PAUSES, RANKS, training
from tests.support.waiting import eventually

GRACE = 60
HEALTHY = 3 * Config().sources.jobs.interval  # a job without logs needs so many readings to be seen advancing


def first_findings(daemon, jobs, seconds):
    """By scenario: the seconds until its first `job_hung`, and that finding."""
    began, found = time.monotonic(), {}
    while (elapsed := time.monotonic() - began) < seconds:
        for finding in daemon.findings("job_hung"):
            for job in jobs:
                if any(f"pid {job.pid(rank)}" in str(finding["evidence"]) for rank in range(RANKS)):
                    found.setdefault(job.scenario, (elapsed, finding))
        time.sleep(1)
    return found


def measure(folder, arguments):
    config = {"sources": {"jobs": {"hang_after": arguments.hang_after}}}
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(running_daemon(folder / "daemon", config=config))
        jobs = []
        for number, scenario in enumerate(arguments.only, 1):
            # torchrun ends a job whose rank has died, so that one is started as srun would.
            torchrun = scenario != "killed"
            slurm_job = str(number) if scenario in ("killed", "suspended") else None
            options = {"backend": "gloo", "torchrun": torchrun, "logs": not arguments.no_logs}
            jobs.append(stack.enter_context(training(folder / scenario, scenario, slurm_job, **options)))
        eventually(lambda: len(list(folder.glob("*/pid-*"))) == RANKS * len(jobs), 600, "the ranks to meet")
        time.sleep(HEALTHY)
        for job in jobs:
            job.begin()
        return first_findings(daemon, jobs, arguments.hang_after + GRACE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hang-after", type=float, default=180)
    parser.add_argument("--no-logs", action="store_true", help="the jobs print no steps")
    parser.add_argument("--only", nargs="+", choices=[*HANGS, *PAUSES], default=[*HANGS, *PAUSES])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = measure(Path(folder), arguments)
    missed = False
    for scenario in arguments.only:
        seconds, finding = found.get(scenario, (0, None))
        named = finding and (finding["cause"], [suspect["rank"] for suspect in finding["suspects"]])
        right = named == ((HANGS[scenario], [CULPRIT]) if scenario in HANGS else None)
        missed |= not right
        said = f"after {seconds:.0f} s: {finding['summary']}" if finding else "nothing"
        print(f"{scenario:10} {'ok' if right else 'WRONG':6} {said}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
