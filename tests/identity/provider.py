"""A real OpenID provider: npm's `oidc-provider`, as `provider.js` sets it up."""

import base64
import contextlib
import hashlib
import json
import secrets
import ssl
import tempfile
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from harness import Process, reserved_address, wait_for

CLIENT_ID = "dashboard"
CLIENT_WITH_SECRET = "dashboard-with-secret"
CLIENT_SECRET = "the secret: of the provider's clients, 100% + more"


class Provider(contextlib.ExitStack):
    """A running provider at `issuer`. `tls` is what `harness.certificates.certificate` gives.

    Both clients of the code flow may be sent back to `/` on any port of 127.0.0.1. The sign-in page has a field
    labelled "Account", and the buttons "Sign in" and "Refuse".
    """

    def __init__(self, tls=None):
        super().__init__()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.issuer = f"{'https' if tls else 'http'}://{self.enter_context(reserved_address())}"
            self._trust = ssl.create_default_context(cafile=tls[2]) if tls else False
            self._file = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="reach-oidc-")), "settings.json")
            self._settings = {"issuer": self.issuer, "clientSecret": CLIENT_SECRET}
            files = tls and {"cert": str(tls[0]), "key": str(tls[1])}
            self.configure(keys=new_keys(), accounts={}, idTokenSeconds=3600, tls=files)
            self.process = self.enter_context(Process("node", Path(__file__).with_suffix(".js"), self._file))
            self.process.wait_for_output("listening")
            on_failure.pop_all()

    def configure(self, **settings):
        """`accounts` and `idTokenSeconds` count at once, and the others at the next start."""
        self._settings |= settings
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._settings))
        draft.replace(self._file)

    def add_account(self, login, **claims):
        """Its ID tokens may have `name`, `email`, `groups`, `reach_role` and `reach_team`."""
        self.configure(accounts=self._settings["accounts"] | {login: claims})

    def stop(self):
        self.process.kill()

    def start(self):
        before = self.process.stdout.count("listening")
        self.process.start()
        wait_for(lambda: self.process.stdout.count("listening") > before)

    def rotate_keys(self, *, keep_old):
        """Restarts with new keys, which sign from now on."""
        self.configure(keys=new_keys() + (self._settings["keys"] if keep_old else []))
        self.stop()
        self.start()

    def withdraw_key_of(self, token):
        """Restarts with new keys, and with all the old ones but that which signed the token."""
        key_id = jwt.get_unverified_header(token)["kid"]
        self.configure(keys=[key for key in self._settings["keys"] if key["kid"] != key_id])
        self.rotate_keys(keep_old=True)

    def token(self, sub, claims=None, /, *, algorithm="RS256", **more):
        """An access token for the audience `reach`, with these claims. One that is `None` is left out."""
        headers = {"test-claims": json.dumps({"sub": sub} | (claims or {}) | more), "test-algorithm": algorithm}
        form = {"grant_type": "client_credentials", "resource": "urn:reach"}
        form |= {"client_id": "machine", "client_secret": CLIENT_SECRET}
        with self._browser() as http:
            answer = http.post("/token", data=form, headers=headers)
        assert answer.is_success, answer.text
        return answer.json()["access_token"]

    def without_key_id(self, token):
        """The token as a provider would sign it that does not name its keys. `oidc-provider` always names them."""
        key = RSAAlgorithm.from_jwk(self._settings["keys"][0])
        return jwt.encode(jwt.decode(token, options={"verify_signature": False}), key, "RS256")

    def service_account_token(self, namespace, account, pod, seconds=3600):
        """A token with the claims that the kubelet projects into a pod."""
        now = int(time.time())
        bound_to = {
            "namespace": namespace,
            "node": {"name": "node-1", "uid": secrets.token_hex(16)},
            "pod": {"name": pod, "uid": secrets.token_hex(16)},
            "serviceaccount": {"name": account, "uid": secrets.token_hex(16)},
        }
        claims = {"aud": ["reach"], "nbf": now, "exp": now + seconds, "kubernetes.io": bound_to, "client_id": None}
        return self.token(f"system:serviceaccount:{namespace}:{account}", claims)

    def sign_in(self, login, offer, redirect_uri):
        """Does a browser's part of the code flow. `offer` is the answer of `GET /dashboard/sign-in`.

        Returns the body for `POST /dashboard/sign-in`.
        """
        verifier = secrets.token_urlsafe(32)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {"client_id": offer["client_id"], "scope": offer["scope"], "redirect_uri": redirect_uri}
        query |= {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
        with self._browser() as http:
            page = http.get(offer["authorization_endpoint"], params=query).headers["location"]
            resume = http.post(page, data={"login": login}).headers["location"]
            back = http.get(resume).headers["location"]
        [code] = parse_qs(urlsplit(back).query)["code"]
        return {"code": code, "code_verifier": verifier, "redirect_uri": redirect_uri}

    def _browser(self):
        return httpx.Client(base_url=self.issuer, trust_env=False, verify=self._trust, timeout=60)


def new_keys():
    """An RSA key and an elliptic one, as private JWKs."""
    keys = [
        RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 2048), as_dict=True),
        ECAlgorithm.to_jwk(ec.generate_private_key(ec.SECP256R1()), as_dict=True),
    ]
    return [
        {name: value for name, value in key.items() if name != "key_ops"} | {"kid": secrets.token_hex(8)}
        for key in keys
    ]
