// Who the dashboard acts as: a token's holder, or a name on a hub without tokens.

import { h } from "../dom.js";
import { identity, signIn } from "../hub.js";

/** @param {import("../hub.js").Identity} who */
export function signedInAs({ token, name, team }) {
  try {
    const encoded = token?.split(".")[1]?.replaceAll("-", "+").replaceAll("_", "/") ?? "";
    const claims = token
      ? JSON.parse(new TextDecoder().decode(Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))))
      : {};
    return `${claims.sub || name || "lead"} · ${claims.team || team || "default"}`;
  } catch {
    return "Sign in";
  }
}

/** @param {string} why */
export function signInPage(why) {
  const now = identity();
  // A header can hold no other characters.
  const token = h("input", { type: "password", autofocus: true, autocomplete: "off", pattern: "\\s*[!-~]*\\s*" });
  const [name, team] = [
    h("input", { placeholder: "lead", value: now.name }),
    h("input", { placeholder: "default", value: now.team }),
  ];
  const enter = (/** @type {import("../hub.js").Identity} */ who) => {
    signIn(who);
    if (location.hash === "#/sign-in") location.hash = "#/";
    else dispatchEvent(new Event("hashchange"));
  };
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    enter(token.value.trim() ? { token: token.value.trim() } : { name: name.value.trim(), team: team.value.trim() });
  };
  const signOut = now.token && h("button", { type: "button", click: () => enter({}) }, "Sign out");
  return h(
    "form",
    { class: "panel sign-in", submit },
    h("h1", {}, "Sign in"),
    why && h("p", { role: "alert" }, why),
    h("label", {}, "Token", token),
    h("p", "muted", "It stays in this browser. Make one with ", h("code", {}, "reach token create"), "."),
    !why &&
      h(
        "fieldset",
        {},
        h("legend", {}, "Or, on a hub without tokens"),
        h("label", {}, "Name", name),
        h("label", {}, "Team", team),
      ),
    h("div", "buttons", h("button", "primary", "Sign in"), signOut),
  );
}
