"""What became of each call, by everyone who was told.

An outcome is a handler's result, which is an object that names its attempt and process, or else an error's code.
"""


def results(output):
    """What the calls of a node returned."""
    return output.get("results", [output]) if isinstance(output, dict) else []


def outcomes(history):
    """Every outcome that a client, a parent handler or a run was given, by the call's name."""
    seen = {name: [each.outcome for each in events] for name, events in history.by_name("outcome").items()}
    for run in history["ran"]:
        for id, output in run.nodes.items():
            for result in results(output) if id != "approval" else []:
                seen.setdefault(result["name"], []).append(result)
            if output == "OUTCOME_UNKNOWN":
                seen.setdefault(f"{run.name}/{id}", []).append(output)
    return seen
