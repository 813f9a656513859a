"""nginx, Traefik and PgBouncer as docs/proxies.md configures them, and a proxy that is strict about silence."""

import contextlib
import os
import re
import shutil
import socket
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from harness import ROOT, Process, Proxy, background, reserved_address, wait_for
from harness.postgres import OWNER

HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, END_STREAM = 0, 1, 3, 1


def documented(language, replacements, index=0):
    """One of the page's blocks in that language, with the test's own addresses."""
    text = re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs/proxies.md").read_text())[index]
    assert all(shown in text for shown in replacements), text
    return re.sub("|".join(map(re.escape, replacements)), lambda shown: replacements[shown[0]], text)


@contextlib.contextmanager
def server_folder():
    """A folder that a server can use after it has given up root."""
    with tempfile.TemporaryDirectory(prefix="reach-proxy-") as folder:
        if OWNER:
            shutil.chown(folder, OWNER)
        yield Path(folder)


@contextlib.contextmanager
def serving(address, program, *arguments, cwd):
    assert program and Path(program).is_file(), "run `scripts/install-tools nginx traefik pgbouncer`"
    host, port = address.split(":")

    def listens():
        assert process.running, process.stderr
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    with Process(program, *arguments, cwd=cwd) as process:
        wait_for(listens)
        yield


@contextlib.contextmanager
def nginx(target):
    """The URL of an nginx in front of `target`."""
    with server_folder() as folder, reserved_address() as address:
        site = documented("nginx", {"127.0.0.1:8080": urlsplit(target).netloc, "127.0.0.1:8000": address})
        paths = "".join(f"{kind}_temp_path {kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        user = f"user {OWNER} nogroup;" if OWNER else ""
        config = folder / "nginx.conf"
        config.write_text(f"daemon off; pid pid; {user} events {{}} http {{ access_log off; {paths}\n{site} }}")
        with serving(address, ROOT / ".tools/conda/bin/nginx", "-p", folder, "-c", config, "-e", "stderr", cwd=folder):
            yield f"http://{address}"


@contextlib.contextmanager
def traefik(target):
    """The URL of a Traefik in front of `target`."""
    with server_folder() as folder, reserved_address() as address:
        offline = "global: {checkNewVersion: false}\n"
        (folder / "traefik.yaml").write_text(documented("yaml", {"127.0.0.1:8000": address}) + offline)
        (folder / "routes.yaml").write_text(documented("yaml", {"127.0.0.1:8080": urlsplit(target).netloc}, index=1))
        with serving(address, ROOT / ".tools/traefik/bin/traefik", "--configFile=traefik.yaml", cwd=folder):
            # It listens before it has read its routes.
            wait_for(lambda: httpx.get(f"http://{address}/readyz", trust_env=False).is_success)
            yield f"http://{address}"


@contextlib.contextmanager
def pgbouncer(database_url):
    """The `DATABASE_URL` of a PgBouncer in front of that database."""
    database = urlsplit(database_url)
    with server_folder() as folder, reserved_address() as address:
        ours = {"5432": str(database.port), "dbname=reach": f"dbname={database.path[1:]}"}
        port = {"6432": address.split(":")[1]}
        (folder / "pgbouncer.ini").write_text(documented("ini", ours | port) + "unix_socket_dir =\n")
        (folder / "users.txt").write_text('"reach" "PASSWORD"\n')
        program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
        with serving(address, program, *(["--user", OWNER] if OWNER else []), "pgbouncer.ini", cwd=folder):
            yield documented("sh", port).split("'")[1]


class Impatient(Proxy):
    """Cuts a connection once it, or any HTTP/2 stream on it, has carried no data for `seconds`. Pings are not data."""

    def __init__(self, target, seconds):
        self._seconds = seconds
        super().__init__(target)

    def _serve(self, client):
        with client, socket.create_connection((self._target.hostname, self._target.port)) as server:
            http2 = client.recv(3, socket.MSG_PEEK | socket.MSG_WAITALL) == HTTP2_PREFACE[:3]
            if http2:
                server.sendall(client.recv(len(HTTP2_PREFACE), socket.MSG_WAITALL))
            # When each open stream last carried data.
            heard, ended = {}, threading.Event()
            for source, sink in [(client, server), (server, client)]:
                passing = background(pass_frames if http2 else pass_bytes, source, sink, heard, source is server)
                passing.add_done_callback(lambda _: ended.set())
            while not ended.wait(0.1) and all(time.monotonic() - at < self._seconds for at in heard.copy().values()):
                pass
            for end in (client, server):
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)


def pass_bytes(source, sink, heard, _):
    while data := source.recv(1 << 16):
        heard[0] = time.monotonic()
        sink.sendall(data)


def pass_frames(source, sink, heard, from_server):
    with source.makefile("rb") as incoming:
        while head := incoming.read(9):
            kind, flags, stream = head[3], head[4], int.from_bytes(head[5:], "big")
            if kind == RESET or (from_server and kind in (DATA, HEADERS) and flags & END_STREAM):
                heard.pop(stream, None)
            elif (kind == HEADERS and not from_server) or (kind == DATA and stream in heard):
                heard[stream] = time.monotonic()
            sink.sendall(head + incoming.read(int.from_bytes(head[:3], "big")))
