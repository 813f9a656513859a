"""The reporter's skill: writes report.md in the current folder, and returns its absolute path."""

import json
import sys
from pathlib import Path

MOODS = ("positive", "negative", "neutral")
PERMANENT_FAILURE = 65


def render(topic: str, items: list[dict[str, str]], moods: list[str], keywords: list[str]) -> str:
    tally = ", ".join(f"{moods.count(mood)} {mood}" for mood in MOODS)
    lines = [f"# Daily report: {topic}", "", f"Mood: {tally}.", "", f"Keywords: {', '.join(keywords) or 'none'}."]
    for item, mood in zip(items, moods):  # noqa: B905 (`strict` needs Python 3.10, and macOS has 3.9)
        lines += ["", f"## {item['title']}", "", f"{item['published']}, {mood}. {item['summary']}"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    payload = json.load(sys.stdin.buffer)
    if len(payload["items"]) != len(payload["moods"]):
        print("`moods` must have one entry for each of `items`", file=sys.stderr)
        sys.exit(PERMANENT_FAILURE)
    path = Path("report.md").resolve()
    path.write_text(render(payload["topic"], payload["items"], payload["moods"], payload["keywords"]), encoding="utf-8")
    json.dump({"report": str(path)}, sys.stdout)
