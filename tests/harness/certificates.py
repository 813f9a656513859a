"""Certificates for servers that tests start."""

import subprocess


def certificate(folder):
    """A server's certificate for 127.0.0.1 and its key, and the authority that signed it."""

    def make(name, *options):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -out {name}.pem -keyout {name}.key"
        subprocess.run([*command.split(), *options], cwd=folder, check=True, capture_output=True)

    make("authority")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    make("server", "-CA", "authority.pem", "-CAkey", "authority.key", *extensions)
    return folder / "server.pem", folder / "server.key", folder / "authority.pem"
