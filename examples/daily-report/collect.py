"""The collector's skill: finds the newest items on a topic in the RSS feed beside this file."""

import json
import sys
from email.utils import parsedate_to_datetime
from pathlib import Path
from xml.etree import ElementTree

FEED = Path(__file__).with_name("feed.xml")
PERMANENT_FAILURE = 65


def find_items(topic: str, max_items: int) -> list[dict[str, str]]:
    """The items that mention the topic, newest first. Raises LookupError if none does."""
    feed = ElementTree.parse(FEED)
    items = [
        {
            "title": entry.findtext("title", ""),
            "summary": entry.findtext("description", ""),
            "published": parsedate_to_datetime(entry.findtext("pubDate", "")).date().isoformat(),
        }
        for entry in feed.iter("item")
        if topic.casefold() in " ".join(entry.itertext()).casefold()
    ]
    if not items:
        topics = sorted({category.text or "" for category in feed.iter("category")})
        raise LookupError(f"the feed has nothing on {topic!r}; try one of: {', '.join(topics)}")
    return sorted(items, key=lambda item: item["published"], reverse=True)[:max_items]


if __name__ == "__main__":
    payload = json.load(sys.stdin.buffer)
    try:
        found = find_items(payload["topic"], int(payload["max_items"]))
    except LookupError as error:
        print(error, file=sys.stderr)
        sys.exit(PERMANENT_FAILURE)
    print(f"found {len(found)} items", file=sys.stderr)  # a line on standard error is a progress report
    json.dump({"topic": payload["topic"], "items": found}, sys.stdout)
