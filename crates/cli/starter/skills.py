"""The team's skills. The first argument names one, and its input comes on standard input."""

import json
import sys
from collections import Counter
from typing import Any


def count_words(payload: dict[str, Any]) -> dict[str, Any]:
    counts = Counter(payload["text"].lower().split())
    return {"words": sum(counts.values()), "most_common": max(counts, key=counts.__getitem__, default="")}


def write_summary(payload: dict[str, Any]) -> dict[str, Any]:
    return {"summary": f"The text has {payload['words']} words, and '{payload['most_common']}' is the most common."}


if __name__ == "__main__":
    skill = {"count_words": count_words, "write_summary": write_summary}[sys.argv[1]]
    json.dump(skill(json.load(sys.stdin)), sys.stdout)
