"""Tokens from a real OpenID provider: their claims, their keys, and the dashboard's sign-in."""

import base64
import json
import time

import jwt
import pytest
from conformance.agent import Agent
from identity.provider import CLIENT_ID, CLIENT_SECRET, CLIENT_WITH_SECRET, Provider
from identity.tokens import SECRET, bearer, replace_file

from harness import Cluster, Embedded, HubError, RawAgent, Reach, refused, wait_for
from harness.certificates import certificate
from system.support import echo, names_all, node, outcome, pluck, resending

ROLES = "group:platform=operator,sub:system:serviceaccount:agents:*=agent@sales,group:staff=viewer,group:/ops=agent@ops"


@pytest.fixture(scope="module")
def provider():
    with Provider() as shared:
        yield shared


@pytest.fixture(scope="module")
def hub(provider):
    with Embedded(
        auth_secret=SECRET, oidc_issuer=provider.issuer, oidc_roles=ROLES, oidc_client_id=CLIENT_ID
    ) as shared:
        yield shared


def identity(hub, token, *fields):
    found = hub.client(token=token).get("/v1/identity")
    return tuple(found[field] for field in fields or ["name", "team", "role"])


def refusal(hub, token):
    message = refused("UNAUTHENTICATED", identity, hub, token).message
    assert token not in message + hub.log
    return message


def becomes_accepted(hub, token):
    wait_for(lambda: outcome(identity, hub, token), lambda answer: not isinstance(answer, HubError), every=0.1)


def becomes_revoked(hub, token):
    wait_for(lambda: outcome(identity, hub, token), lambda answer: "revoked" in str(answer), every=0.1)


def test_claims_give_the_name_the_team_the_role_and_the_groups(hub, provider, team, own):
    ana = provider.token("ana", reach_team=team, reach_role="operator", groups=["reviewers", "not a name", 7])
    assert identity(hub, ana, "name", "team", "role", "groups") == ("ana", team, "operator", ["reviewers"])
    listed = provider.token("bob", reach_role=["staff", "viewer", "agent"], algorithm="ES256")
    assert identity(hub, listed) == ("bob", "default", "agent")

    # Bearers of both kinds of token work together.
    worker = hub.client(token=provider.token("worker", reach_team=team, reach_role="agent"))
    own(RawAgent(worker, "worker", {"echo": echo}))
    assert hub.client(token=ana).run([node("a", payload={})])["state"] == "SUCCEEDED"
    assert hub.client(token=ana).inbox() == []
    request = bearer(hub, "coder", "agent", team=team).ask("plan", "reviewers")
    assert hub.client(token=ana).respond(request, "approve")["decided_by"] == "ana"
    refused("PERMISSION_DENIED", RawAgent, worker, "worker-2")
    refused("PERMISSION_DENIED", worker.delete, "/v1/agents/worker")


def test_a_group_gets_the_requests_of_a_member_with_its_name_but_never_the_leads(hub, provider, team):
    ana = hub.client(token=provider.token("ana", reach_team=team, reach_role="agent", groups=["lead", "leader", "bob"]))
    assert ana.get("/v1/identity")["groups"] == ["bob"]
    bearer(hub, "bob", "operator", team=team).inbox()
    coder = bearer(hub, "coder", "agent", team=team)
    refused("PERMISSION_DENIED", ana.respond, coder.ask("plan", "lead"), "approve")
    assert ana.respond(coder.ask("review", "bob"), "approve")["decided_by"] == "ana"


def test_a_service_account_acts_only_under_its_own_name_or_that_of_a_pod(hub, provider, own):
    account = hub.client(token=provider.service_account_token("agents", "clerk", "clerk-7d9f"))
    for name in ["clerk", "clerk-7d9f"]:
        own(RawAgent(account, name))
    for name in ["clerkson", "clerk_2"]:
        refused("PERMISSION_DENIED", RawAgent, account, name)


def test_the_first_rule_that_fits_gives_a_role_to_a_token_that_has_none(hub, provider):
    assert identity(hub, provider.token("ana", groups=["staff", "platform"])) == ("ana", "default", "operator")
    assert identity(hub, provider.token("bob", groups=["staff"], reach_team="red")) == ("bob", "red", "viewer")
    assert identity(hub, provider.token("eve", groups=["platform"], reach_role="viewer"), "role") == ("viewer",)
    for claims in [{}, {"groups": ["platform-2"]}, {"reach_role": "root"}, {"role": "operator", "team": "default"}]:
        names_all(refusal(hub, provider.token("mallory", claims)), "role")


def test_a_known_role_skips_the_rules_with_their_team_and_an_unknown_one_does_not(hub, provider):
    def given(role):
        return identity(hub, provider.token("ana", groups=["/ops"], reach_role=role), "team", "role", "groups")

    assert given("viewer") == ("default", "viewer", [])
    assert given("admin") == ("ops", "agent", [])


def test_a_token_that_is_not_for_this_hub_is_refused(hub, provider):
    def token(sub="ana", **claims):
        return provider.token(sub, reach_role="operator", **claims)

    now = int(time.time())
    for audience in [CLIENT_ID, ["payroll", "reach"]]:
        identity(hub, token(aud=audience))
    names_all(refusal(hub, token(aud="payroll")), "audience")
    names_all(refusal(hub, token(iss=f"{provider.issuer}/other")), "issuer")
    names_all(refusal(hub, token(exp=now - 120)), "expired")
    for claims in [{"aud": []}, {"aud": "reach.internal"}, {"exp": None}, {"nbf": now + 600}, {"reach_team": "a/b"}]:
        refusal(hub, token(**claims))
    for name in [None, "two words"]:
        refusal(hub, token(name))
    refused("PERMISSION_DENIED", identity, hub, token("hub"))

    sound = token()
    header, _, signature = sound.split(".")
    claims = jwt.decode(sound, options={"verify_signature": False})
    altered = base64.urlsafe_b64encode(json.dumps(claims | {"sub": "lead"}).encode()).decode().rstrip("=")
    kid = {"kid": jwt.get_unverified_header(sound)["kid"]}
    refusal(hub, f"{header}.{altered}.{signature}")
    refusal(hub, jwt.encode(claims, None, "none", kid))
    refusal(hub, jwt.encode(claims, "a key that the provider never had", "HS256", kid))


def test_a_providers_token_is_revoked_like_any_other(hub, provider, team):
    def token(name, role="viewer"):
        return provider.token(name, reach_team=team, reach_role=role)

    olga, lost, kept, bob = hub.client(token=token("olga", "operator")), token("ana"), token("ana"), token("bob")
    olga.post("/v1/tokens/revoke", token=lost)
    olga.post("/v1/tokens/revoke", name="bob")
    for each in [lost, bob]:
        becomes_revoked(hub, each)
    identity(hub, kept)


def test_a_token_is_revoked_before_it_is_valid(hub, provider, team):
    olga = bearer(hub, "olga", "operator", team=team)
    now = int(time.time())
    distant, near = (
        provider.token("ana", reach_team=team, reach_role="viewer", nbf=now + ahead) for ahead in [600, 62]
    )
    names_all(refusal(hub, distant), "not valid yet")
    for token in [distant, near]:
        olga.post("/v1/tokens/revoke", token=token)
    # The leeway of a minute makes this one valid almost at once.
    becomes_revoked(hub, near)


@pytest.mark.parametrize(("exp", "wrapping"), [(2**63, ""), (2**32, "\n")], ids=["endless", "wrapped"])
def test_an_odd_token_to_revoke_is_revoked_or_refused_as_bad_input(hub, provider, team, exp, wrapping):
    olga = bearer(hub, "olga", "operator", team=team)
    token = provider.token("ana", reach_team=team, reach_role="viewer", exp=exp)
    answer = outcome(olga.post, "/v1/tokens/revoke", token=token[:-20] + wrapping + token[-20:])
    if isinstance(answer, HubError):
        assert answer.code == "INVALID_ARGUMENT", answer
    else:
        becomes_revoked(hub, token)


def test_a_name_loses_a_providers_tokens_that_are_dated_within_the_leeway_but_not_the_hubs_own(hub, provider, team):
    now = int(time.time())
    within, beyond = (
        provider.token("ana", reach_team=team, reach_role="viewer", iat=now + ahead) for ahead in [59, 600]
    )
    claims = {"aud": "reach", "sub": "ana", "team": team, "role": "viewer", "iat": now + 59, "exp": now + 3600}
    hubs_own = jwt.encode(claims, SECRET)
    bearer(hub, "olga", "operator", team=team).post("/v1/tokens/revoke", name="ana")
    becomes_revoked(hub, within)
    for token in [beyond, hubs_own]:
        assert identity(hub, token) == ("ana", team, "viewer")


@pytest.mark.parametrize("sdk", ["python", *(pytest.param(sdk, marks=pytest.mark.slow) for sdk in ["node", "rust"])])
def test_a_pod_works_under_its_projected_token_as_that_is_replaced(hub, provider, sdk, own, tmp_path):
    pod = f"{sdk}-7d4b9c-x2x"

    def project(number):
        """As the kubelet does it: the file is a link into a folder, and the link to that folder is replaced."""
        token = provider.service_account_token("agents", sdk, pod)
        (tmp_path / f"..{number}").mkdir()
        replace_file(tmp_path / f"..{number}/token", token)
        (tmp_path / "..data_tmp").symlink_to(f"..{number}")
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")
        return token

    first = project(1)
    (tmp_path / "token").symlink_to("..data/token")
    assert identity(hub, first, "team", "role", "prefix") == ("sales", "agent", True)
    refused("PERMISSION_DENIED", RawAgent, hub.client(token=first), "billing-1")
    names_all(refusal(hub, provider.service_account_token("kube-system", sdk, pod)), "role")

    lead = bearer(hub, "lead", "operator", team="sales")
    agent = own(Agent((sdk, "grpc"), lead, tmp_path, id=pod, env={"REACH_TOKEN_FILE": tmp_path / "token"})).connected()
    call = agent.hold(pod)
    project(2)
    with hub.client(pod, token=first).events("/v1/agents") as events:
        lead.post("/v1/tokens/revoke", token=first)
        refused("UNAUTHENTICATED", list, events)
    assert agent.use("send", to="lead", content="still here") == {}
    assert pod in pluck(lead.inbox(), "from")
    agent.finishes_once(pod, call)


def test_the_dashboard_exchanges_a_code_for_a_token(hub, provider):
    browser = hub.client()
    offer = browser.get("/dashboard/sign-in")
    endpoint = f"{provider.issuer}/auth"
    assert offer == {"authorization_endpoint": endpoint, "client_id": CLIENT_ID, "scope": "openid profile email"}
    provider.add_account("ana", groups=["platform"])
    body = provider.sign_in("ana", offer, f"{hub.url}/")
    assert identity(hub, browser.post("/dashboard/sign-in", body)["token"]) == ("ana", "default", "operator")

    wrong_verifier = provider.sign_in("ana", offer, f"{hub.url}/") | {"code_verifier": "x" * 43}
    for spent_or_wrong in [body, wrong_verifier]:
        refused("UNAUTHENTICATED", browser.post, "/dashboard/sign-in", spent_or_wrong)
    refused("INVALID_ARGUMENT", browser.post, "/dashboard/sign-in", {"code": "alone"})


def test_keys_are_rotated_and_an_outage_of_the_provider_harms_only_what_needs_it(own):
    provider = own(Provider())
    old = provider.token("ana", reach_role="viewer")
    provider.stop()
    hub = own(Embedded(auth_secret=SECRET, oidc_issuer=provider.issuer))
    assert bearer(hub, "lead", "operator").get("/v1/agents")["agents"] == []
    assert hub.client().get("/dashboard/sign-in") == {}
    # The token may be sound, so an agent must try again and not give up.
    names_all(refused("UNAVAILABLE", identity, hub, old).message, provider.issuer)

    provider.start()
    becomes_accepted(hub, old)
    provider.rotate_keys(keep_old=True)
    new = provider.token("ana", reach_role="viewer")
    # Nothing is waited for: a refusal of the first token under a new key would stop its agent.
    for token in [new, old]:
        resending(identity, hub, token)

    provider.stop()
    identity(hub, new)
    provider.rotate_keys(keep_old=False)
    newest = provider.token("ana", reach_role="viewer")
    resending(identity, hub, newest)
    wait_for(lambda: outcome(identity, hub, old), lambda answer: getattr(answer, "code", "") == "UNAUTHENTICATED")


@pytest.mark.slow
def test_the_streams_of_a_withdrawn_key_end_and_its_tokens_can_still_be_revoked(own):
    provider = own(Provider())
    hub = own(Embedded(auth_secret=SECRET, oidc_issuer=provider.issuer))
    lead = bearer(hub, "lead", "operator")
    # These two connect first, so they have been checked again by the time that the others end.
    other_key = hub.client(token=provider.token("kept", reach_role="agent", algorithm="ES256"))
    bystanders = [own(RawAgent(other_key, "kept", {"echo": echo})), own(RawAgent(bearer(hub, "own", "agent"), "own"))]
    ana, bob = (hub.client(token=provider.token(name, reach_role="agent")) for name in ["ana", "bob"])
    anas_agent, bobs_agent = own(RawAgent(ana, "ana")), own(RawAgent(bob, "bob"))
    events = own(bob.events("/v1/agents"))

    provider.withdraw_key_of(ana.token)
    # A token under a new key makes the hub fetch the keys.
    resending(identity, hub, provider.token("eve", reach_role="viewer"))
    names_all(refusal(hub, ana.token), "current key")
    lead.post("/v1/tokens/revoke", token=ana.token)
    names_all(wait_for(lambda: anas_agent.error).message, "revoked")

    error = wait_for(lambda: bobs_agent.error, timeout=90, every=0.5)
    assert (error.code, "current key" in error.message) == ("UNAUTHENTICATED", True)
    names_all(refused("UNAUTHENTICATED", list, events).message, "current key")
    assert lead.call("echo", 1)["result"] == 1
    assert [(agent.error, len(agent.welcomes)) for agent in bystanders] == [(None, 1)] * 2


@pytest.mark.slow
def test_a_provider_that_does_not_name_its_keys_can_rotate_them(own):
    provider = own(Provider())
    hub = own(Embedded(auth_secret=SECRET, oidc_issuer=provider.issuer))
    old = provider.without_key_id(provider.token("ana", reach_role="viewer"))
    assert identity(hub, old, "name") == ("ana",)
    provider.rotate_keys(keep_old=False)
    new = provider.without_key_id(provider.token("bob", reach_role="viewer"))
    assert resending(identity, hub, new, "name") == ("bob",)
    wait_for(lambda: outcome(identity, hub, old), lambda answer: getattr(answer, "code", "") == "UNAUTHENTICATED")


@pytest.mark.slow
def test_five_services_take_two_issuers_with_claims_of_their_own_and_a_private_authority(own, provider, tmp_path):
    files = certificate(tmp_path)
    company = own(Provider(tls=files))
    settings = {"oidc_issuer": f"{company.issuer},{provider.issuer}", "oidc_audience": "https://reach.example"}
    settings |= {"oidc_name_claim": "email", "oidc_team_claim": "/org/unit", "oidc_role_claim": "/realm_access/roles"}
    settings |= {"oidc_groups_claim": "https://reach.example/groups", "oidc_roles": "sub:*=viewer"}
    settings |= {"oidc_client_id": CLIENT_WITH_SECRET, "oidc_client_secret": CLIENT_SECRET}
    hub = own(Cluster(auth_secret=SECRET, oidc_ca=files[2], **settings))

    def token(issuer, email, role):
        claims = {"aud": "https://reach.example", "email": email, "org": {"unit": "sales"}}
        claims |= {"realm_access": {"roles": ["offline_access", role]}, "https://reach.example/groups": ["finance"]}
        return issuer.token("248289761001", claims)

    ana = token(company, "ana@example.com", "operator")
    assert identity(hub, ana, "name", "team", "role", "groups") == ("ana@example.com", "sales", "operator", ["finance"])
    own(RawAgent(hub.client(token=token(provider, "worker", "agent")), "worker", {"echo": echo}))
    assert hub.client(token=ana).run([node("a", payload={})])["state"] == "SUCCEEDED"
    hub.client(token=ana).send("worker", "hello")
    refusal(hub, company.token("1", email="ana@example.com"))
    address = {"aud": "https://reach.example", "email": "eve@example.com"}
    assert identity(hub, company.token("2", address, email_verified=True), "name") == ("eve@example.com",)
    names_all(refusal(hub, company.token("2", address, email_verified=False)), "email", "verified")
    # One issuer cannot speak for the other.
    refusal(hub, provider.token("1", aud="https://reach.example", email="ana@example.com", iss=company.issuer))

    company.add_account("1", email="bob@example.com")
    body = company.sign_in("1", hub.client().get("/dashboard/sign-in"), f"{hub.url}/")
    signed_in = hub.client().post("/dashboard/sign-in", body)["token"]
    assert identity(hub, signed_in) == ("bob@example.com", "default", "viewer")
    assert CLIENT_SECRET not in hub.log

    wary = own(Embedded(auth_secret=SECRET, **settings))
    refused("UNAVAILABLE", identity, wary, ana)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"REACH_AUTH_SECRET": ""}, "REACH_AUTH_SECRET"),
        ({"REACH_OIDC_ISSUER": "http://login.invalid"}, "https"),
        ({"REACH_OIDC_ROLES": "group:platform=root"}, "root"),
        ({"REACH_OIDC_CA": "missing.pem"}, "REACH_OIDC_CA"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_hub(provider, own, tmp_path, settings, cause):
    env = {"REACH_AUTH_SECRET": SECRET, "REACH_OIDC_ISSUER": provider.issuer} | settings
    process = own(Reach(tmp_path, "")).start("dev", "--listen", "127.0.0.1:0", env=env)
    assert (process.wait() != 0, cause in process.stderr) == (True, True)
