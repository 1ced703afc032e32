"""All sources, running side by side, and their latest readings."""

import functools
import math
import threading
import time
from typing import Any, TypeVar

from msgspec.structs import replace

from gdrwatch.config.schema import Config
from gdrwatch.daemon.runner import Runner
from gdrwatch.daemon.sources import SOURCES, Surroundings, build_source
from gdrwatch.model.facts import Facts, Reading, SourceState, Topic

T = TypeVar("T")


class Hub:
    """The NodeView."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.changed = threading.Event()
        self._runners = {spec.topic.name: Runner(spec.topic.name, self.facts, self.changed.set) for spec in SOURCES}
        self._published: dict[str, Reading[Any]] = {}

    def configure(self, config: Config) -> None:
        """Start the sources, or restart those whose settings changed."""
        for spec in SOURCES:
            settings = getattr(config.sources, spec.topic.name)
            build = functools.partial(build_source, spec, settings, self.surroundings)
            self._runners[spec.topic.name].configure(settings, build)
        self.changed.set()

    def facts(self) -> Facts:
        return Facts(self._readings(), self._published)

    def refresh(self, *topics: Topic[Any], timeout: float) -> Facts:
        deadline = time.monotonic() + timeout
        asked = {topic.name: self._runners[topic.name].ask() for topic in topics}
        late = [name for name, since in asked.items() if not self._runners[name].wait(since, deadline)]
        readings = self._readings()
        for name in late:
            readings[name] = replace(readings[name], state=SourceState.TIMED_OUT, detail="it does not answer")
        return Facts(readings, self._published)

    def publish(self, topic: Topic[T], value: T) -> None:
        self._published = {**self._published, topic.name: Reading(topic.name, SourceState.OK, value)}
        self.changed.set()

    def settle(self) -> Facts:
        """Wait until every source has answered or timed out, and has seen the others' answers if it uses them."""
        for runner in self._runners.values():
            runner.wait(0.0, math.inf)
        facts = self.facts()
        for spec in SOURCES:
            if spec.uses_others and facts.known(spec.topic):
                facts = self.refresh(spec.topic, timeout=math.inf)
        return facts

    def stop(self) -> None:
        for runner in self._runners.values():
            runner.stop()

    def _readings(self) -> dict[str, Reading[Any]]:
        now = time.monotonic()
        return {name: runner.reading(now) for name, runner in self._runners.items()}
