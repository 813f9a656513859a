"""The skills of the research brief. `python3 skills.py NAME` reads a JSON payload and prints the result."""

import csv
import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any, TypedDict

LIBRARY = Path(__file__).parent / "library"
FILLER = re.compile("a|an|and|are|can|do|does|for|from|how|i|in|is|it|keeps?|makes?|of|on|the|to|we|what|which|why")
PERMANENT_FAILURE = 65

Result = dict[str, Any]


class Passage(TypedDict):
    source: str
    text: str


class NothingFoundError(Exception):
    """The same payload would fail again, so the hub should not retry."""


def stems(text: str) -> list[str]:
    """The words that carry meaning, each once, cut so that `cools` and `cooler` are both `cool`."""
    words = (word for word in re.findall(r"\w+", text.lower()) if not FILLER.fullmatch(word))
    return list(dict.fromkeys(re.sub(r"(?<=\w{4})(s|ed|ing)$|(?<=\w{4})(?<!mm)er$", "", word) for word in words))


def hits(text: str, keywords: list[str]) -> int:
    return len(set(stems(text)) & set(keywords))


def read(name: str) -> str:
    return (LIBRARY / name).read_text(encoding="utf-8-sig")


def matching(passages: list[Passage], keywords: list[str], at_least: int = 1) -> Result:
    print(f"searching {len(passages)} passages", file=sys.stderr)
    return {"passages": [passage for passage in passages if hits(passage["text"], keywords) >= at_least]}


def notes() -> list[Passage]:
    rows = (json.loads(line) for line in read("notes.jsonl").splitlines() if line.strip())
    return [{"source": f"notes, {row['place']}", "text": row["text"]} for row in rows]


def understand_question(question: str) -> Result:
    if not (keywords := stems(question)):
        raise NothingFoundError("the question has no word to search for")
    return {"keywords": keywords}


def search_handbook(keywords: list[str]) -> Result:
    sections = (section.partition("\n") for section in read("handbook.md").split("## ")[1:])
    passages = [Passage(source=f"handbook, {title}", text=" ".join(body.split())) for title, _, body in sections]
    return matching(passages, keywords)


def search_notes_for_all(keywords: list[str]) -> Result:
    found = matching(notes(), keywords, at_least=len(keywords))
    if not found["passages"]:
        raise NothingFoundError(f"no note has all of: {', '.join(keywords)}")
    return found


def search_notes_for_any(keywords: list[str]) -> Result:
    return matching(notes(), keywords)


def search_measurements(keywords: list[str]) -> Result:
    changes = defaultdict(list)
    for row in csv.DictReader(read("measurements.csv").splitlines()):
        changes[row["measure"], row["quantity"], row["unit"]].append(float(row["after"]) - float(row["before"]))
    passages = [
        Passage(source=f"measurements, {measure}", text=f"With {measure}, {what} changed by {mean(by):+.1f} {unit}.")
        for (measure, what, unit), by in changes.items()
    ]
    return matching(passages, keywords)


def merge_findings(found: list[list[Passage]], keywords: list[str], limit: int) -> Result:
    passages = [passage for source in found for passage in source]
    if not passages:
        raise NothingFoundError(f"the library has nothing on: {', '.join(keywords)}")
    return {"findings": sorted(passages, key=lambda passage: -hits(passage["text"], keywords))[:limit]}


def pick_sentence(passage: Passage, keywords: list[str]) -> Result:
    sentences = re.split(r"(?<=\.) ", passage["text"])
    return {"source": passage["source"], "text": max(sentences, key=lambda sentence: hits(sentence, keywords))}


def write_brief(question: str, points: list[Passage]) -> str:
    return "\n".join([f"# {question}", "", *(f"- {point['text']} ({point['source']})" for point in points)])


SKILLS: list[Callable[..., Result | str]] = [
    understand_question,
    search_handbook,
    search_notes_for_all,
    search_notes_for_any,
    search_measurements,
    merge_findings,
    pick_sentence,
    write_brief,
]

if __name__ == "__main__":
    skill = {skill.__name__: skill for skill in SKILLS}[sys.argv[1]]
    try:
        print(json.dumps(skill(**json.load(sys.stdin.buffer))))
    except NothingFoundError as error:
        print(error, file=sys.stderr)
        sys.exit(PERMANENT_FAILURE)
