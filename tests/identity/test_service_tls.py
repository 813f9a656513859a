"""TLS between the five services, and certificates that are replaced while they run."""

import ssl
from urllib.parse import urlsplit

import httpx
import pytest
from identity.tokens import replace_file

from harness import Cluster, Process, RawAgent, Sides, binary, refused, reserved_address, wait_for
from harness.certificates import certificate
from system.support import approval, asked, echo, node, resending


def tls_settings(files):
    return dict(zip(["tls_cert", "tls_key", "tls_ca"], files, strict=True))


def served_certificate(url):
    address = urlsplit(url)
    return ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate((address.hostname, address.port), timeout=30))


def served_by_all(hub):
    return {served_certificate(url) for url in hub.urls.values()}


def content(path):
    return ssl.PEM_cert_to_DER_cert(path.read_text())


def every_link_works(hub, team):
    """Each gateway knows one router, so a call to an agent on the other side goes from router to router."""
    for here, there in [hub.leads(f"{team}-1"), hub.leads(f"{team}-2")[::-1]]:
        with RawAgent(there, "worker", {"echo": echo}):
            assert resending(here.call, "echo", 7, key="k")["result"] == 7
            run_id = resending(here.submit, [approval("ok"), node("a", "ok", payload={})], idempotency_key="k")
            resending(here.respond, resending(asked, here), "approve")
            assert resending(here.ended, run_id)["state"] == "SUCCEEDED"


def test_the_services_speak_tls_alone_and_take_new_files_with_no_restart(own, tmp_path):
    cert, key, authority = certificate(tmp_path / "live", "reach-router")
    hub = own(Sides(**tls_settings([cert, key, authority])))
    every_link_works(hub, "first")
    for url in hub.urls.values():
        with pytest.raises(httpx.TransportError):
            httpx.get(f"{url.replace('https', 'http')}/healthz", trust_env=False)
    open_throughout = own(RawAgent(hub.client(), "steady", {"echo": echo}))

    # The new certificate comes before its key, so for a while the pair is bad.
    old = content(cert)
    new_cert, new_key, new_authority = certificate(tmp_path / "next", "reach-router")
    replace_file(authority, authority.read_text() + new_authority.read_text())
    replace_file(cert, new_cert.read_text())

    def has_logged_the_bad_pair(name):
        assert served_certificate(hub.urls[name]) == old
        return "REACH_TLS_" in hub.processes[name].stderr

    wait_for(lambda: [name for name in hub.processes if not has_logged_the_bad_pair(name)], lambda left: not left)
    replace_file(key, new_key.read_text())
    wait_for(lambda: served_by_all(hub), lambda served: served == {content(new_cert)}, every=0.2)
    assert (hub.client().call("echo", 1)["result"], len(open_throughout.welcomes)) == (1, 1)

    # The others must now connect anew, and trust an authority that they did not have at their start.
    replace_file(authority, new_authority.read_text())
    hub.restart("router-2", *hub.replicas("registry"), *hub.replicas("protocol-tracker"))
    every_link_works(hub, "second")
    assert key.read_text().splitlines()[1] not in hub.log


@pytest.mark.slow
def test_a_service_is_not_trusted_under_another_authority(own, tmp_path):
    hub = own(Cluster(**tls_settings(certificate(tmp_path / "ours"))))
    address = own(reserved_address())
    env = hub.env | {"REACH_TLS_CA": certificate(tmp_path / "theirs")[2]}
    gateway = own(Process(binary("reach-gateway"), "--listen", address, env=env))
    gateway.wait_for_output("listening on")
    refused("UNAVAILABLE", own(hub.client().via(f"https://{address}")).get, "/v1/agents")
    gateway.wait_for_output("certificate")


@pytest.mark.slow
def test_routers_check_each_other_against_the_name_that_is_set(own, tmp_path):
    settings = tls_settings(certificate(tmp_path, "routers.example"))
    every_link_works(own(Sides(**settings, tls_router_name="routers.example")), "named")
    # The certificate has the routers' address, but not the default name.
    own(Cluster(replicas=2, **settings)).processes["router"].wait_for_output("reach-router")
