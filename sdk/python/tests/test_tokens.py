"""Where the token comes from. tests/conformance shows an agent that goes on under a new one."""

import asyncio
import codecs
import os

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from identity.tokens import SECRET, bearer, replace_file, token

from agent_reach import Orchestrator, SyncOrchestrator
from agent_reach._transport.endpoint import Endpoint
from harness import Embedded, RawAgent, wait_for


def endpoint(token=None, token_file=None, name=None):
    return Endpoint.from_arguments(None, name, None, token, token_file, "grpc")


def test_an_argument_outranks_a_variable_and_a_file_outranks_the_other_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("REACH_TOKEN", "variable")
    assert endpoint().tokens.current() == "variable"
    monkeypatch.setenv("REACH_TOKEN_FILE", str(replace_file(tmp_path / "a", "variable's-file")))
    file = replace_file(tmp_path / "b", "argument's-file")
    chosen = [each.tokens.current() for each in [endpoint(), endpoint(None, file), endpoint("argument", file)]]
    assert chosen == ["variable's-file", "argument's-file", "argument"]


def test_an_empty_token_counts_as_none_given(tmp_path, monkeypatch):
    monkeypatch.setenv("REACH_TOKEN", "variable")
    assert endpoint("").tokens.current() == "variable"
    assert endpoint("", replace_file(tmp_path / "token", "file")).tokens.current() == "file"


def test_a_file_may_have_a_byte_order_mark_and_a_carriage_return(tmp_path):
    file = tmp_path / "token"
    file.write_bytes(codecs.BOM_UTF8 + b"first\r\n")
    assert endpoint(token_file=file).tokens.current() == "first"


def test_the_last_token_stands_in_while_its_file_is_empty_or_gone(tmp_path, monkeypatch, caplog):
    file = replace_file(tmp_path / "token", "first")
    monkeypatch.chdir(tmp_path)
    tokens = endpoint(token_file="token").tokens
    os.chdir("/")
    file.write_text("")
    assert tokens.reread() == "first"
    file.unlink()
    assert tokens.reread() == "first"
    assert caplog.text.count(str(file)) == 1
    file.write_text("second")
    assert tokens.reread() == "second"


def test_only_a_token_of_reachs_own_gives_a_name_and_a_team(monkeypatch):
    monkeypatch.delenv("REACH_TEAM", raising=False)
    assert endpoint(token("ana", "agent", team="sales")).member_key[1:] == ("sales", "ana")
    providers_key = ec.generate_private_key(ec.SECP256R1())
    claims = {"team": "sales", "role": "agent"}
    ana, bob = (endpoint(jwt.encode(claims | {"sub": sub}, providers_key, "ES256")) for sub in ["ana", "bob"])
    assert ana.team_key == endpoint().team_key
    assert len({ana.member_key, bob.member_key, endpoint(name="ana").member_key}) == 3


@pytest.fixture(scope="module")
def guarded():
    with Embedded(auth_secret=SECRET) as hub:
        yield hub


def test_new_calls_take_the_new_token_while_an_earlier_call_waits(guarded, team, own, tmp_path):
    skills = {"caller": lambda attempt: attempt.frame["from"], "hold": lambda attempt: attempt.hold()}
    worker = own(RawAgent(bearer(guarded, "worker", "agent", team=team), "worker", skills))
    file = replace_file(tmp_path / "token", token("ana", "agent", team=team))

    async def use():
        async with Orchestrator(guarded.url, token_file=file) as client:
            waiting = asyncio.create_task(client.call("hold", 7))
            attempt = await asyncio.to_thread(worker.started)
            replace_file(file, token("bob", "agent", team=team))
            while await client.call("caller") != "bob":
                await asyncio.sleep(0.05)
            attempt.release()
            return await waiting

    assert asyncio.run(asyncio.wait_for(use(), 60)) == 7
    client = SyncOrchestrator(guarded.url, token_file=file, transport="http+ws")
    replace_file(file, token("eve", "agent", team=team))
    wait_for(lambda: client.call("caller"), lambda name: name == "eve")
