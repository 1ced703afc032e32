"""Facts and contexts for testing rules and outputs without running a source."""

from gdrwatch.config.schema import Config
from gdrwatch.diagnosis.rules import Context
from gdrwatch.model.facts import Facts, Reading, SourceState
from gdrwatch.model.history import History, Moment


def facts_of(values):
    """From {topic: record, or a SourceState}."""
    return Facts(
        {
            topic.name: Reading(topic.name, value)
            if isinstance(value, SourceState)
            else Reading(topic.name, SourceState.OK, value, taken_at=0.0)
            for topic, value in values.items()
        }
    )


def context_of(values, history=None, config=None, now=0.0):
    return Context(facts_of(values), history or History(), config or Config(), Moment(now, 1_800_000_000 + now))
