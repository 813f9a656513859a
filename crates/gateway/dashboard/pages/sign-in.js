// Who the dashboard acts as: a token's holder, a provider's user, or a name on a hub without tokens.

import { action } from "../action.js";
import { actionButton, actionForm, valueOf } from "../clicks.js";
import { credentials, signIn, signOut } from "../credentials.js";
import { h } from "../dom.js";
import { fieldList } from "../json-view.js";
import { live } from "../live.js";
import { beginSignIn, SIGN_IN_ROUTE } from "../oidc.js";
import { describe, name } from "../parts.js";
import { time } from "../time.js";

/** @import { Identity, Provider } from "../api.js" */
/** @import { Child } from "../dom.js" */

const OWN_ADDRESS = "#/sign-in";

/** @param {{me?: Identity, usesTokens: boolean, refusal?: string}} state `refusal` says why a sign-in did not count. */
export function signInPage({ me, usesTokens, refusal }) {
  return h(
    "div",
    "panel sign-in",
    h("h1", {}, me?.uses_tokens ? "Signed in" : "Sign in"),
    refusal && h("p", { class: "failure", role: "alert" }, describe(refusal)),
    me?.uses_tokens && account(me),
    usesTokens ? [!me && providerButton(), tokenForm(me)] : nameForm(),
  );
}

/** @param {Identity} me */
function account(me) {
  /** @type {[string, Child][]} */
  const fields = [
    ["Name", name(me.name)],
    ["Team", name(me.team)],
    ["Role", me.role],
    ["Groups", me.groups.length > 0 && name(me.groups.join(", "))],
    ["Until", me.expires_at && time(me.expires_at)],
  ];
  const leave = () => {
    leaveSignInPage();
    signOut();
  };
  return [fieldList(fields.filter(([, value]) => value)), h("div", "buttons", actionButton("Sign out", "", leave))];
}

function providerButton() {
  /** @type {Provider | undefined} */
  const provider = live(SIGN_IN_ROUTE, []).value;
  if (!provider?.authorization_endpoint) return h("p", {}, "This hub needs a token.");
  const leaving = action("sign in");
  const returnTo = location.hash === OWN_ADDRESS ? "" : location.hash;
  const begin = () => leaving.run(() => beginSignIn(/** @type {Required<Provider>} */ (provider), returnTo));
  const label = `Sign in with ${new URL(provider.authorization_endpoint).host}`;
  return h("div", { class: "provider", ...leaving.props }, actionButton(label, "primary", begin), leaving.errorView());
}

/** @param {Identity | undefined} me */
function tokenForm(me) {
  const submit = (/** @type {HTMLFormElement} */ form) => {
    const token = valueOf(form, "token").trim();
    leaveSignInPage();
    signIn({ token });
  };
  // A header can hold no other characters.
  const pattern = "\\s*[!-~]+\\s*";
  const props = { name: "token", type: "password", required: true, autocomplete: "off", pattern };
  return actionForm(
    { key: "token" },
    submit,
    h("label", {}, me ? "Another token" : "Token", h("input", { ...props, "data-first-focus": !me })),
    h("p", "hint", "It stays in this browser. Make one with ", h("code", {}, "reach token create"), "."),
    h("div", "buttons", actionButton("Sign in", "primary")),
  );
}

function nameForm() {
  const given = credentials();
  const submit = (/** @type {HTMLFormElement} */ form) => {
    const chosen = { name: valueOf(form, "name").trim() || "lead", team: valueOf(form, "team").trim() };
    leaveSignInPage();
    signIn(chosen);
  };
  return actionForm(
    { key: "name" },
    submit,
    h("p", "muted", "This hub has no tokens, so it takes your word."),
    h(
      "label",
      {},
      "Name",
      h("input", { name: "name", placeholder: "lead", value: given.name, "data-first-focus": true }),
    ),
    h("label", {}, "Team", h("input", { name: "team", placeholder: "default", value: given.team })),
    h("div", "buttons", actionButton("Sign in", "primary")),
  );
}

/** Any other page stays, so that a link which asked for a sign-in then shows what it names. */
function leaveSignInPage() {
  if (location.hash === OWN_ADDRESS) location.hash = "#/";
}
