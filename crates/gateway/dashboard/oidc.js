// Signs in through the hub's OpenID provider, by the code flow with PKCE.

import { signIn } from "./credentials.js";
import { post, randomKey } from "./hub.js";

/** @import { Provider } from "./api.js" */

export const SIGN_IN_ROUTE = "./dashboard/sign-in";
const STORAGE_KEY = "reach.sign-in";

/**
 * Leaves for the provider's page.
 * @param {Required<Provider>} provider
 * @param {string} returnTo The address within the dashboard to open afterwards.
 */
export async function beginSignIn({ authorization_endpoint, client_id, scope }, returnTo) {
  if (!isSecureContext) throw new Error("Signing in through a provider needs an https:// address, or localhost.");
  const attempt = { state: randomKey(), verifier: randomKey(), returnTo };
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(attempt));
  const fields = {
    response_type: "code",
    client_id,
    scope,
    redirect_uri: ownAddress(),
    state: attempt.state,
    code_challenge: await challengeOf(attempt.verifier),
    code_challenge_method: "S256",
  };
  const address = new URL(authorization_endpoint);
  for (const [name, value] of Object.entries(fields)) address.searchParams.set(name, value);
  location.assign(address);
}

/** Ends a sign-in, if the provider has just sent the browser back. Throws if it did not succeed. */
export async function finishSignIn() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("code") && !answer.has("error")) return;
  const attempt = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "null");
  sessionStorage.removeItem(STORAGE_KEY);
  // The code leaves the address and the history at once.
  history.replaceState(null, "", ownAddress() + (attempt?.returnTo ?? ""));
  if (!attempt || attempt.state !== answer.get("state")) throw new Error("This tab did not begin that sign-in.");
  if (answer.has("error")) {
    throw new Error(`The provider refused: ${answer.get("error_description") ?? answer.get("error")}`);
  }
  const exchange = { code: answer.get("code"), code_verifier: attempt.verifier, redirect_uri: ownAddress() };
  const { token } = await post(SIGN_IN_ROUTE, exchange, { silenceMs: 30_000 });
  signIn({ token });
}

function ownAddress() {
  return location.origin + location.pathname;
}

/** @param {string} verifier */
async function challengeOf(verifier) {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  const base64 = btoa(String.fromCharCode(...new Uint8Array(digest)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
