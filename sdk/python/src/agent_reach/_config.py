"""Reads an agent's `reach.yaml`, which is YAML 1.2 or JSON. Every fault is reported with its place and line."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from . import _proto as pb
from . import _yaml
from ._messages.reader import MessageReader, child_place
from ._messages.to_python import to_dict

_ALLOWED_VALUES = {
    "protocol.transport": ("grpc", "http+ws"),
    "observability.log_level": ("debug", "info", "warn", "error"),
}
# Both ends of a range are allowed.
_ALLOWED_RANGES = {
    "agent.heartbeat_interval_ms": (1, math.inf),
    "agent.heartbeat_timeout_ms": (3, math.inf),
    "agent.max_task_concurrency": (1, math.inf),
    "agent.drain_timeout_ms": (0, math.inf),
    "agent.suspend_after_ms": (0, math.inf),
    "protocol.request_timeout_ms": (1, math.inf),
    "protocol.retry.max_retries": (0, math.inf),
    "protocol.retry.backoff_base_ms": (0, math.inf),
    "protocol.retry.backoff_multiplier": (1, math.inf),
    "routing.semantic_weight": (0, math.inf),
    "routing.constraint_weight": (0, math.inf),
    "routing.min_score": (0, 1),
    "routing.max_hops": (1, math.inf),
    "observability.metrics_port": (0, 65535),
}


class Config(NamedTuple):
    agent_arguments: dict[str, Any]
    """The file's settings, as keyword arguments of `AgentNode`."""
    log_level: str | None


def read_config(path: Path) -> Config:
    sections = _read_sections(path)
    protocol = sections.get("protocol", {})
    routing = sections.get("routing", {})
    observability = sections.get("observability", {})

    # The keys of these two sections are named as the arguments are, but for `id` and `log_level`.
    arguments = sections.get("agent", {}) | observability
    arguments["agent_id"] = arguments.pop("id", None)
    log_level = arguments.pop("log_level", None)

    arguments["transport"] = protocol.get("transport", "grpc")
    max_hops = routing.pop("max_hops", None)
    arguments["call_defaults"] = {
        "timeout_ms": protocol.get("request_timeout_ms"),
        "retry_policy": protocol.get("retry"),
        "max_hops": max_hops,
        "routing": routing or None,
    }
    return Config(arguments, log_level)


def _read_sections(path: Path) -> dict[str, dict[str, Any]]:
    """Returns the sections and keys that the file sets, or raises an error that lists all of its faults."""
    reader = MessageReader()
    document = _yaml.parse(_yaml.read_text(path), str(path), reader)
    if document is None:
        document = {}
    # The message `AgentConfig` defines the keys and their types.
    sections = to_dict(reader.read(pb.AgentConfig, document))
    _check_section(sections, "", reader)
    _check_heartbeat(sections.get("agent", {}), reader)
    reader.raise_if_faulty(str(path))
    return sections


def _check_section(section: dict[str, Any], section_place: str, reader: MessageReader) -> None:
    """Checks each value, and puts those that are one of a list in lower case."""
    for key, value in section.items():
        place = child_place(section_place, key)
        if isinstance(value, dict):
            _check_section(value, place, reader)
        elif place in _ALLOWED_VALUES:
            _check_allowed_value(value, place, reader)
            section[key] = value.lower()
        elif place in _ALLOWED_RANGES:
            _check_range(value, place, reader)


def _check_allowed_value(value: str, place: str, reader: MessageReader) -> None:
    allowed = _ALLOWED_VALUES[place]
    if value.lower() not in allowed:
        reader.add_fault(place, f"must be one of {', '.join(allowed)}, not {value!r:.40}")


def _check_range(value: float, place: str, reader: MessageReader) -> None:
    lowest, highest = _ALLOWED_RANGES[place]
    if lowest <= value <= highest:
        return
    expected = f"at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
    reader.add_fault(place, f"must be {expected}, not {value}")


def _check_heartbeat(agent: dict[str, Any], reader: MessageReader) -> None:
    timeout_ms = agent.get("heartbeat_timeout_ms", math.inf)
    interval_ms = agent.get("heartbeat_interval_ms", 0)
    if timeout_ms < 3 * interval_ms:
        reader.add_fault("agent.heartbeat_timeout_ms", "must be at least three times `heartbeat_interval_ms`")
