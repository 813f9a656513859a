"""Tokens, as `reach token create` makes them."""

import functools
import subprocess

from harness import binary, environment

SECRET = "the signing key of these tests, long enough"


@functools.cache
def token(name, role, *flags, team="default", secret=SECRET):
    command = [binary("reach"), "token", "create", "--name", name, "--role", role, "--team", team, *flags]
    return subprocess.check_output(command, text=True, env=environment(REACH_AUTH_SECRET=secret)).strip()


def bearer(hub, name, role, *flags, team="default", secret=SECRET):
    """A client with a token. Its header names the default team, whichever is the token's."""
    return hub.client(name, token=token(name, role, *flags, team=team, secret=secret))
