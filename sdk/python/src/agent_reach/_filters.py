"""Writes the filters of a listing in the forms that the hub reads."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone

from .errors import InvalidArgumentError

# A time, a span before now, or the text of either, such as `1h`.
Since = datetime | timedelta | str


def since_text(since: Since | None) -> str | None:
    if since is None or isinstance(since, str):
        return since
    if isinstance(since, datetime):
        # As elsewhere in Python, a time with no zone is local.
        return since.astimezone(timezone.utc).isoformat()
    if isinstance(since, timedelta) and since >= timedelta(0):
        return f"{math.ceil(since.total_seconds())}s"
    raise InvalidArgumentError(
        f'`since` must be a datetime, a timedelta that is not negative, or text such as "1h", not {since!r:.40}'
    )


def label_texts(labels: Mapping[str, str] | None) -> list[str]:
    """Gives each label as `NAME=VALUE`."""
    if labels is None:
        return []
    if not isinstance(labels, Mapping):
        raise InvalidArgumentError(f"`labels` must be a mapping, not {labels!r:.40}")
    texts = []
    for name, value in labels.items():
        if not isinstance(name, str) or "=" in name:
            raise InvalidArgumentError(f"a label's name must be a string with no `=`, not {name!r:.40}")
        if not isinstance(value, str):
            raise InvalidArgumentError(f"the label {name!r:.40} must be a string, not {value!r:.40}")
        texts.append(f"{name}={value}")
    return texts
