"""A private certificate authority, and Secrets with the certificates that it signs."""

import subprocess

from k8s.cluster import kubectl


class Authority:
    def __init__(self, folder):
        self._folder = folder
        self.certificate, self._key = self._make("authority")

    def make_secret(self, name, *hosts):
        """Makes a Secret as cert-manager would: with `tls.crt`, `tls.key` and `ca.crt`."""
        signer = ["-CA", self.certificate, "-CAkey", self._key]
        names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in hosts)
        certificate, key = self._make(name, *signer, "-addext", names, "-addext", "basicConstraints=CA:FALSE")
        files = {"tls.crt": certificate, "tls.key": key, "ca.crt": self.certificate}
        sources = [f"--from-file={entry}={path}" for entry, path in files.items()]
        kubectl("create", "secret", "generic", name, "--type=kubernetes.io/tls", *sources)

    def _make(self, name, *options):
        certificate = self._folder / f"{name}.pem"
        key = self._folder / f"{name}.key"
        # Python 3.13 refuses an authority that does not say what its key is for.
        options = options or ["-addext", "keyUsage=critical,keyCertSign"]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        subprocess.run([*command, "-out", certificate, "-keyout", key, *options], check=True, capture_output=True)
        return certificate, key
