"""Usage shows in the metrics and on spans."""

from telemetry.collector import Collector
from telemetry.test_metrics import samples

from harness import Embedded, RawAgent, wait_for


def test_each_amount_is_exported_once_for_the_call_that_reported_it(own):
    def outer(attempt):
        attempt.usage(usd=0.25, input_tokens=900).usage(usd=0.25, output_tokens=40).nest("inner").ended()

    def inner(attempt):
        attempt.usage(usd=2)

    collector = own(Collector())
    hub = own(Embedded(**collector.env))
    lead = hub.client()
    own(RawAgent(lead, "w", {"outer": outer, "inner": inner}))
    trace_id = lead.call("outer")["trace_id"]

    series = [each for each in samples(hub) if each.name == "reach_usage_total"]
    assert {(each.labels["team"], each.labels["skill"], each.labels["name"]): each.value for each in series} == {
        ("default", "outer", "usd"): 0.5,
        ("default", "outer", "input_tokens"): 900,
        ("default", "outer", "output_tokens"): 40,
        ("default", "inner", "usd"): 2,
    }

    def usage_of_spans():
        spans = collector.trace(trace_id)
        found = [{name: value for name, value in span.attributes.items() if ".usage." in name} for span in spans]
        return sorted(filter(None, found), key=len)

    of_inner, of_outer = wait_for(usage_of_spans, lambda found: len(found) == 2)
    assert of_inner == {"reach.usage.usd": 2}
    assert of_outer == {
        "reach.usage.usd": 0.5,
        "reach.usage.input_tokens": 900,
        "reach.usage.output_tokens": 40,
        "gen_ai.usage.input_tokens": 900,
        "gen_ai.usage.output_tokens": 40,
    }
    assert isinstance(of_outer["gen_ai.usage.input_tokens"], int)
