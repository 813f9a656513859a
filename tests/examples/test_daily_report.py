"""examples/daily-report does what its README says."""

from email.utils import parsedate_to_datetime
from xml.etree import ElementTree

import pytest
from examples.readme import copy, up


@pytest.mark.parametrize("topic", ["batteries", "solar", "rail"])
def test_the_report_has_the_feeds_news_on_its_topic(own, tmp_path, topic):
    folder, [command] = copy("daily-report", tmp_path)
    graph, report = folder / "graph.yaml", folder / "report.md"
    graph.write_text(graph.read_text().replace("topic: batteries", f"topic: {topic}"))
    report.unlink(missing_ok=True)

    team, _ = up(own, command, tmp_path)
    assert team.wait() == 0
    assert str(report) in team.stdout
    items = list(ElementTree.parse(folder / "feed.xml").iter("item"))
    reported = [item for item in items if item.findtext("title") in report.read_text()]
    on_topic = [item for item in items if topic in "".join(item.itertext()).lower()]
    on_topic.sort(key=lambda item: parsedate_to_datetime(item.findtext("pubDate")), reverse=True)
    assert set(reported) == set(on_topic[:8])
    assert 0 < len(reported) < len(items)
