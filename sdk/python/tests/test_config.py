"""reach.yaml."""

import pytest

from agent_reach import AgentNode, InvalidArgumentError


@pytest.fixture
def load(tmp_path):
    def load(text, **arguments):
        path = tmp_path / "reach.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return AgentNode.from_config(path, **arguments)

    return load


@pytest.mark.parametrize("word", ["y", "n", "NO", "on", "12:30", "2031-04-05", "1_000", "0b1", "=", "财经"])
def test_what_yaml_1_1_would_convert_stays_text(load, word):
    assert load(f"agent:\n  id: {word}\n").agent_id == word


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffagent:\r\n\r\n  id: ada\r\n",
        '{\n\t"agent": {"id": "ada", "max_task_concurrency": 2.0}\n}',
        "agent: {id: ada}\nprotocol: {transport: gRPC}\nobservability: {log_level: INFO}\n",
        "<<: {agent: {<<: [{id: ada}, {id: bob}]}}\n",
        "agent: &self {id: ada, <<: *self}\n",
        "agent: {id: ada}\nprotocol:\nrouting: {min_score: 1, semantic_weight: 7e-1}\n",
    ],
)
def test_a_file_works_however_it_was_saved(load, text):
    assert load(text).agent_id == "ada"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("agent:\n  id: a\n  id: b", "agent.id (line 3): this key is repeated"),
        ("agent:\n  registry_ur: a", "agent.registry_ur (line 2): unknown key; did you mean `registry_url`?"),
        (
            "protocol:\n  retry: {max_retry: 1}",
            "protocol.retry.max_retry (line 2): unknown key; did you mean `max_retries`",
        ),
        ("agent: {id: 7}", "agent.id (line 1): must be a string, not 7"),
        ("agent: {max_task_concurrency: '8'}", "must be a whole number of at most 32 bits, not '8'"),
        ("agent: {max_task_concurrency: 0}", "must be at least 1, not 0"),
        ("agent: {heartbeat_interval_ms: 100, heartbeat_timeout_ms: 299}", "at least three times"),
        ("protocol: {transport: tcp}", "must be one of grpc, http+ws, not 'tcp'"),
        ("routing: {min_score: .nan}", "routing.min_score (line 1): must be a finite number"),
        ("routing: {max_hops: 9007199254740993}", "not 9007199254740993"),
        ("observability: {enable_tracing: yes}", "must be true or false, not 'yes'"),
        ("observability: {metrics_port: 70000}", "must be from 0 to 65535"),
        ("observability: {log_level: loud}", "must be one of debug, info, warn, error"),
        ("agent: &a {id: *a}", "agent.id (line 1): must be a string"),
        ("agent: {'<<': {id: a}}", "agent.<< (line 1): unknown key"),
        ("agent: {<<: [a]}", "agent.<< (line 1): must be a mapping, or a list of mappings"),
        ("agent: {<<: {id: a}, <<: {id: b}}", "agent.<< (line 1): this key is repeated"),
        ("agent:\n  <<:\n    max_task_concurrency: 0", "agent.max_task_concurrency (line 3): must be at least 1"),
        ("routing: &r {min_score: 1}\nagent: {<<: *r}", "agent.min_score: unknown key"),
        ('"a\\e[2J": 1', "'a\\x1b[2J' (line 1): unknown key"),
        ("- agent", "the top level: must be a mapping"),
        ("agent:\n  id: [a\nrouting: 1", "is not YAML (line 3)"),
        (b"agent: {id: \xe9}", "is not UTF-8"),
        ("", "an agent needs an id"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(load, text, expected):
    with pytest.raises(InvalidArgumentError) as caught:
        load(text)
    assert expected in caught.value.message


def test_every_fault_is_reported_together(load):
    with pytest.raises(InvalidArgumentError) as caught:
        load("agnet: {}\nrouting:\n  min_score: 2\n  max_hops: many\n")
    places = {(fault["place"], fault["line"]) for fault in caught.value.details["faults"]}
    assert places == {("agnet", 1), ("routing.min_score", 3), ("routing.max_hops", 4)}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidArgumentError, match=r"absent\.yaml cannot be read"):
        AgentNode.from_config(tmp_path / "absent.yaml")


def test_the_environment_wins_over_the_file_and_arguments_over_both(load, monkeypatch):
    monkeypatch.setenv("REACH_AGENT_ID", "pod-7")
    assert load("agent: {id: ada}").agent_id == "pod-7"
    assert load("agent: {id: ada}", agent_id="given").agent_id == "given"


def test_an_argument_that_is_none_leaves_the_files_value(load):
    assert load("agent: {id: ada}", agent_id=None).agent_id == "ada"


def test_suspend_after_ms_is_read_and_may_not_be_negative(tmp_path):
    path = tmp_path / "reach.yaml"
    path.write_text("agent: {id: a, suspend_after_ms: 250}")
    assert AgentNode.from_config(path)._settings.suspend_after_ms == 250
    path.write_text("agent: {id: a, suspend_after_ms: -1}")
    with pytest.raises(InvalidArgumentError, match=r"agent\.suspend_after_ms \(line 1\): must be at least 0"):
        AgentNode.from_config(path)
