"""The promises about streams and usage, as rules over a `History`. Each rule yields a line for every breach.

The audit's reading of a stream, which is made after the last fault, is taken for what is stored.
"""

from collections import Counter, defaultdict
from decimal import Decimal
from itertools import pairwise, zip_longest

from chaos.output import OUTSIDE, USD
from chaos.pieces import Pieces, identity


def a_resumed_stream_is_the_stored_one(history):
    """Whoever read a stream live got the same events with the same ids, and the same ending."""
    stored = {(each.name, each.nested): each for each in stored_streams(history)}
    done = history.by_name("done")
    for reading in history["read"]:
        ids = [event["id"] for event in reading.events]
        if any(earlier >= later for earlier, later in pairwise([0, *ids])):
            yield f"{title(reading)}: has ids that do not rise: {ids}"
        audit = stored.get((reading.name, reading.nested))
        if audit:
            pairs = zip_longest([*reading.events, reading.ending], [*audit.events, audit.ending])
            if difference := next(((live, kept) for live, kept in pairs if live != kept), None):
                yield f"{title(reading)}: has {difference[0]} where the stored one has {difference[1]}"
        elif reading.name in done:
            yield f"{title(reading)}: was not read again"


def what_stands_is_what_was_recorded(history):
    """After its resets, a stream has each call's recorded work whole and in order, and no work that was done again."""
    pieces = Pieces(history)
    for reading in stored_streams(history):
        emitted = defaultdict(dict)
        for piece in pieces.beneath(reading.name):
            if reading.nested or piece.name == reading.name:
                emitted[piece.name][identity(vars(piece))] = piece
        found = defaultdict(list)
        for event in standing(reading.events):
            found[event["data"]["name"]].append(identity(event["data"]))
        for name in sorted(emitted.keys() | found.keys()):
            in_order = sorted(emitted[name].values(), key=place)
            if not any(found[name] == each for each in allowed_streams(in_order, pieces)):
                required = [identity(vars(piece))[1:] for piece in in_order if pieces.must_stand(piece)]
                yield f"{title(reading)}: of {name}, {[each[1:] for each in found[name]]} stand, and {required} must"


def chunks_name_their_calls(history):
    """A nested call's chunk has that call's skill and key, and the watched call's own has neither."""
    calls = {piece.name: (piece.skill, piece.key) for piece in history["produced"]}
    for reading in stored_streams(history):
        for event in (each for each in reading.events if "data" in each):
            name = event["data"]["name"]
            expected = ("", "") if name == reading.name else calls.get(name)
            if (event["skill"] or "", event["key"] or "") != expected:
                yield f"{title(reading)}: has {event}, which should name {expected}"


def sums_are_what_was_reported(history):
    """A stored report counts once. One that an unfinished step or a lost attempt made counts once or not at all."""
    pieces = Pieces(history)
    for each in history["used"]:
        if each.via == "audit":
            yield from (f"{each.name}: {fault}" for fault in faults_of_sums(each.usage, each.name, pieces))
    if history["finished"] and not history["summed"]:
        yield "usage was not summed by label"
    for summed in history["summed"]:
        # Work that was still open has no final sums, and another rule reports it.
        done = {each.name for each in history["done"] if each.t < summed.since}
        strays = {name for name in summed.groups if not pieces.beneath(name)}
        for name in sorted(done | strays):
            faults = faults_of_sums(summed.groups.get(name, {}), name, pieces)
            yield from (f"the label {name!r}: {fault}" for fault in faults)


OUTPUT_RULES = [
    a_resumed_stream_is_the_stored_one,
    what_stands_is_what_was_recorded,
    chunks_name_their_calls,
    sums_are_what_was_reported,
]


def tally(history):
    """What the readers met. A thing that never happened is left out."""
    live = [each for each in history["read"] if each.via != "audit"]
    events = [event for each in stored_streams(history) if each.nested for event in each.events]
    pieces = Pieces(history)

    def met_a_fault(reading):
        return any(fault.since < reading.t and reading.since < fault.t for fault in history["fault"])

    counts = Counter()
    counts["live readings"] = len(live)
    counts["live readings in a fault"] = sum(map(met_a_fault, live))
    counts["chunks"] = sum("data" in event for event in events)
    counts["nested chunks"] = sum(bool(event.get("key")) for event in events)
    counts["resets"] = sum("after" in event for event in events)
    counts.update(
        "reports that must count" if pieces.must_count(each) else "reports that may count"
        for each in history["produced"]
    )
    return +counts


def stored_streams(history):
    return [each for each in history["read"] if each.via == "audit"]


def title(reading):
    return f"{reading.name}, {'nested' if reading.nested else 'own'} view by {reading.via}"


def standing(events):
    chunks = []
    for event in events:
        if "after" in event:
            chunks = [chunk for chunk in chunks if chunk["id"] <= event["after"]]
        else:
            chunks.append(event)
    return chunks


def place(piece):
    return piece.index, piece.source != OUTSIDE, piece.number


def allowed_streams(emitted, pieces):
    """Each list of chunks that may stand for one call, given all that it `emitted`, in order.

    A call that was cancelled or lost ends with the start of one unfinished piece of work, after all that must stand.
    """
    required = [piece for piece in emitted if pieces.must_stand(piece)]
    unfinished = [piece for piece in emitted if not required or piece.index > required[-1].index]
    for source in {OUTSIDE, *(piece.source for piece in unfinished)}:
        tail = [piece for piece in unfinished if piece.source in {OUTSIDE, source}]
        for length in range(len(tail) + 1):
            yield [identity(vars(piece)) for piece in required + tail[:length]]


def faults_of_sums(usage, name, pieces):
    sums = {tag: Decimal(amount) for tag, amount in usage.items()}
    usd = sums.pop("usd", 0)
    if usd != Decimal(str(USD)) * sum(sums.values()):
        yield f"has {usd} usd for {sum(sums.values())} reports of {USD}"
    reports = defaultdict(list)
    for piece in pieces.beneath(name):
        reports[piece.tag].append(piece)
    for tag in sorted(sums.keys() | reports.keys()):
        least = len({identity(vars(piece)) for piece in reports[tag] if pieces.must_count(piece)})
        # A replay skips what is stored outside the steps. Before a loop's first step is recorded, there is no replay.
        is_replayed = any(piece.source == OUTSIDE and piece.index > 0 for piece in reports[tag])
        most = 1 if is_replayed else len(reports[tag])
        if not least <= sums.get(tag, 0) <= most:
            yield f"counts {sums.get(tag, 0)} reports of {tag!r}, and should count from {least} to {most}"
