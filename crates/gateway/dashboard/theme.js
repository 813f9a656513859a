// Light or dark. The colours follow the system's until the user switches them.

import { h } from "./dom.js";

const STORAGE_KEY = "reach.theme";
const root = document.documentElement;

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem(STORAGE_KEY) ?? "";
}

export function themeButton() {
  const label = "Switch between light and dark";
  return h("button", { class: "quiet", "aria-label": label, title: label, click: switchTheme }, "◐");
}

function switchTheme() {
  const ofSystem = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme || ofSystem) === "dark" ? "light" : "dark";
  root.dataset.theme = theme;
  localStorage.setItem(STORAGE_KEY, theme);
}
