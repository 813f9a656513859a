"""Certificates for servers that tests start."""

import subprocess


def certificate(folder, *names):
    """A server's certificate for 127.0.0.1 and any further `names`, its key, and the authority that signed it."""
    folder.mkdir(exist_ok=True)

    def make(name, *options):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -out {name}.pem -keyout {name}.key"
        subprocess.run([*command.split(), *options], cwd=folder, check=True, capture_output=True)

    make("authority")
    subjects = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
    extensions = ["-addext", f"subjectAltName={subjects}", "-addext", "basicConstraints=CA:FALSE"]
    make("server", "-CA", "authority.pem", "-CAkey", "authority.key", *extensions)
    return folder / "server.pem", folder / "server.key", folder / "authority.pem"
