// What this tab signs its requests with. It is read once, so a sign-in in another tab does not change it.

import { forgetAll } from "./state.js";

/** @typedef {{token?: string, name?: string, team?: string}} Credentials */

const STORAGE_KEY = "reach.identity";

/** @type {Credentials} */
let current = JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "{}");

export function credentials() {
  return current;
}

/**
 * Signs in this tab, and those that are loaded later.
 * @param {Credentials} given
 */
export function signIn(given) {
  localStorage.setItem(STORAGE_KEY, JSON.stringify(given));
  change(given);
}

/** Makes every tab forget its token. */
export function signOut() {
  localStorage.removeItem(STORAGE_KEY);
  change({});
}

addEventListener("storage", ({ key, newValue }) => {
  // The key is null when the whole storage is cleared.
  const isSignOut = (key === STORAGE_KEY || key === null) && newValue === null;
  if (isSignOut && current.token) change({});
});

/** @param {Credentials} given */
function change(given) {
  current = given;
  forgetAll();
}
