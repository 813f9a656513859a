"""The analyst's skill: rates texts by the word lists in lexicon.json, and finds the words that they share."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

LEXICON = json.loads(Path(__file__).with_name("lexicon.json").read_bytes())


def mood(words: list[str]) -> str:
    score = sum((word in LEXICON["positive"]) - (word in LEXICON["negative"]) for word in words)
    return "positive" if score > 0 else "negative" if score < 0 else "neutral"


def keywords(texts: list[list[str]]) -> list[str]:
    """The five words that occur in the most texts, and in two at least."""
    counts = Counter(word for words in texts for word in set(words) if len(word) > 3 and word not in LEXICON["common"])
    shared = [word for word, count in counts.items() if count > 1]
    return sorted(shared, key=lambda word: (-counts[word], word))[:5]


if __name__ == "__main__":
    split = [re.findall("[a-z]+", text.lower()) for text in json.load(sys.stdin.buffer)["texts"]]
    json.dump({"moods": [mood(words) for words in split], "keywords": keywords(split)}, sys.stdout)
