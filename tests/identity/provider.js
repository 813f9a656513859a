// A real OpenID provider, which `provider.py` starts. Its one argument is the path of its settings.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const SIGN_IN_PAGE = `<!doctype html><title>Sign in</title><link rel="icon" href="data:,">
<form method="post"><label>Account <input name="login"></label>
<button>Sign in</button><button name="refuse" value="1">Refuse</button></form>`;
const HOUR_S = 3600;

// Accounts are added while the provider runs, so this is read for each use.
const settings = () => JSON.parse(readFileSync(process.argv[2], "utf8"));
const { issuer, keys, clientSecret, tls } = settings();

// A native client may be sent back to any port of its loopback address, and a hub's port is not known yet.
const codeFlow = { application_type: "native", redirect_uris: ["http://127.0.0.1/"] };
const machine = { grant_types: ["client_credentials"], response_types: [], redirect_uris: [] };

const provider = new Provider(issuer, {
  jwks: { keys },
  clients: [
    { client_id: "dashboard", token_endpoint_auth_method: "none", ...codeFlow },
    { client_id: "dashboard-with-secret", client_secret: clientSecret, ...codeFlow },
    { client_id: "machine", client_secret: clientSecret, ...machine },
  ],
  claims: { openid: ["sub"], email: ["email"], profile: ["name", "groups", "reach_role", "reach_team"] },
  // Most providers put the account's claims in the ID token, although the standard does not ask for that.
  conformIdTokenClaims: false,
  cookies: { keys: [clientSecret] },
  pkce: { required: () => true },
  ttl: {
    AccessToken: HOUR_S,
    ClientCredentials: HOUR_S,
    Grant: HOUR_S,
    IdToken: () => settings().idTokenSeconds,
    Interaction: HOUR_S,
    Session: HOUR_S,
  },
  features: {
    clientCredentials: { enabled: true },
    // Its own pages load a font from the internet.
    devInteractions: { enabled: false },
    resourceIndicators: {
      getResourceServerInfo: (ctx) => ({
        scope: "",
        audience: "reach",
        accessTokenFormat: "jwt",
        jwt: { sign: { alg: ctx.get("test-algorithm") } },
      }),
    },
  },
  formats: { customizers: { jwt: applyRequestedClaims } },
  findAccount(_ctx, sub) {
    const claims = settings().accounts[sub];
    return claims && { accountId: sub, claims: () => ({ ...claims, sub }) };
  },
});

/** A test chooses an access token's claims. One that it sets to null is left out. */
function applyRequestedClaims(ctx, _token, { payload }) {
  for (const [name, value] of Object.entries(JSON.parse(ctx.get("test-claims")))) {
    if (value === null) delete payload[name];
    else payload[name] = value;
  }
}

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") return response.setHeader("content-type", "text/html").end(SIGN_IN_PAGE);

  const form = new URLSearchParams(await text(request));
  if (form.has("refuse")) {
    const refusal = { error: "access_denied", error_description: "the user refused" };
    return provider.interactionFinished(request, response, refusal);
  }
  const accountId = form.get("login");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const serveProtocol = provider.callback();

function serve(request, response) {
  if (!request.url.startsWith("/interaction/")) return serveProtocol(request, response);
  return signIn(request, response).catch((error) => response.writeHead(400).end(String(error)));
}

provider.on("server_error", (_ctx, error) => console.error(error));
const files = tls && { cert: readFileSync(tls.cert), key: readFileSync(tls.key) };
const server = files ? https.createServer(files, serve) : http.createServer(serve);
const { hostname, port } = new URL(issuer);
server.listen(port, hostname, () => console.log("listening"));
