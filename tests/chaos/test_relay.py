"""The relay's faults really reach a connection."""

import socket

import pytest
from chaos.relay import Relay

from harness import reserved_address


@pytest.fixture
def link(own):
    """A relay whose first target is down, and both ends of a connection through it."""
    listener, dead = own(socket.create_server(("127.0.0.1", 0))), own(reserved_address())
    relay = own(Relay(own(reserved_address()), lambda: [dead, f"127.0.0.1:{listener.getsockname()[1]}"]))
    return relay, own(socket.create_connection(relay.address.split(":"))), own(listener.accept()[0])


def test_a_stall_holds_one_direction_back_and_loses_nothing(link):
    relay, client, server = link
    relay.stall(["up"])
    client.sendall(b"u")
    server.sendall(b"d")
    assert client.recv(1) == b"d"
    server.settimeout(0.2)
    with pytest.raises(TimeoutError):
        server.recv(1)
    server.settimeout(None)
    relay.stall(())
    assert server.recv(1) == b"u"


def test_a_cut_ends_both_sides(link):
    relay, client, server = link
    client.sendall(b"u")
    assert server.recv(1) == b"u"
    relay.cut()
    assert (client.recv(1), server.recv(1)) == (b"", b"")
