"""Reads an agent's `reach.yaml`: YAML 1.2 or JSON, with every fault reported by its place and line."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _forms
from . import _proto as pb
from .errors import InvalidArgumentError

_CHOICES = {"protocol.transport": ("grpc", "http+ws"), "observability.log_level": ("debug", "info", "warn", "error")}
_RANGES = {
    "agent.heartbeat_interval_ms": (1, math.inf),
    "agent.heartbeat_timeout_ms": (3, math.inf),
    "agent.max_task_concurrency": (1, math.inf),
    "agent.drain_timeout_ms": (0, math.inf),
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

# YAML 1.2's core schema. The library also reads dates, `1_000` and merge keys, which 1.2 leaves as text.
_CORE: tuple[tuple[str, Callable[[str], Any]], ...] = (
    ("~|null|Null|NULL|", lambda text: None),
    ("true|True|TRUE|false|False|FALSE", lambda text: text.lower() == "true"),
    ("[-+]?[0-9]{1,300}", int),
    ("0o[0-7]+|0x[0-9a-fA-F]+", lambda text: int(text, 0)),
    (r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", float),
)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidArgumentError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None


def read_config(path: Path) -> dict[str, dict[str, Any]]:
    """Each section of the file, with the keys that it sets."""
    # Imported here, since it takes a while and many agents have no file.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    reader = _forms.Reader()
    try:
        root = YAML(typ="safe", pure=True).compose(read_text(path))
        document = None if root is None else _value(root, "", reader, {})
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f" (line {mark.line + 1})" if mark else ""
        raise InvalidArgumentError(f"{path} is not YAML{line}: {getattr(error, 'problem', None) or error}") from None
    config = _forms.to_dict(reader.read(pb.AgentConfig, {} if document is None else document))
    _check_values(config, "", reader)
    agent = config.get("agent", {})
    if agent.get("heartbeat_timeout_ms", math.inf) < 3 * agent.get("heartbeat_interval_ms", 0):
        reader.fault("agent.heartbeat_timeout_ms", "must be at least three times `heartbeat_interval_ms`")
    reader.check(str(path))
    return {section.name: config.get(section.name, {}) for section in pb.AgentConfig.DESCRIPTOR.fields}


def _value(node: Any, place: str, reader: _forms.Reader, mappings: dict[int, dict[str, Any]]) -> Any:
    """A YAML node's value. `mappings` holds those already read, so that aliases neither multiply nor loop."""
    if node.id == "sequence":
        return []  # No key takes a list, so what it holds does not matter.
    if node.id == "scalar":
        if node.tag != "tag:yaml.org,2002:str":
            for pattern, convert in _CORE:
                if re.fullmatch(pattern, node.value):
                    return convert(node.value)
        return node.value
    if id(node) not in mappings:
        mappings[id(node)] = mapping = {}
        for key, value in node.value:
            name = key.value if key.id == "scalar" else f"<{key.id}>"
            inner = _forms.child_place(place, name)
            reader.lines[inner] = key.start_mark.line + 1
            if name in mapping:
                reader.fault(inner, "this key is repeated; keep one")
            else:
                mapping[name] = _value(value, inner, reader, mappings)
    return mappings[id(node)]


def _check_values(section: dict[str, Any], place: str, reader: _forms.Reader) -> None:
    for key, value in section.items():
        inner = _forms.child_place(place, key)
        if isinstance(value, dict):
            _check_values(value, inner, reader)
        elif inner in _CHOICES:
            section[key] = value.lower()
            if section[key] not in _CHOICES[inner]:
                reader.fault(inner, f"must be one of {', '.join(_CHOICES[inner])}, not {value!r:.40}")
        elif inner in _RANGES:
            low, high = _RANGES[inner]
            if not low <= value <= high:
                wanted = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                reader.fault(inner, f"must be {wanted}, not {value}")
