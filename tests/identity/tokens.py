"""Tokens, as `reach token create` makes them."""

import functools
import itertools
import subprocess

from harness import binary, environment

SECRET = "the signing key of these tests, long enough"
_lives = itertools.count(3600, 3600)


@functools.cache
def token(name, role, *flags, team="default", secret=SECRET):
    command = [binary("reach"), "token", "create", "--name", name, "--role", role, "--team", team, *flags]
    return subprocess.check_output(command, text=True, env=environment(REACH_AUTH_SECRET=secret)).strip()


def bearer(hub, name, role, *flags, team="default", secret=SECRET):
    """A client with a token. Its header names the default team, whichever is the token's."""
    return hub.client(name, token=token(name, role, *flags, team=team, secret=secret))


def new_token(name, role, *flags, team="default"):
    """A token that no other test has, and so one that may be revoked."""
    # Tokens that are made within a second may be alike but for their life.
    return token.__wrapped__(name, role, "--expires-in", f"{next(_lives)}s", *flags, team=team)


def replace_file(path, text):
    """Gives a file new content in one step."""
    draft = path.with_name(f"{path.name}.draft")
    draft.write_text(text)
    draft.replace(path)
    return path
