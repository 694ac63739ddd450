// Light and dark. Until the reader chooses, it is as the system has it.

import { remembered } from "../common/storage.js";

export function applyTheme(theme = remembered("theme")) {
  if (theme) document.documentElement.dataset.theme = theme;
}

export function switchTheme() {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const isDark = (document.documentElement.dataset.theme ?? usual) === "dark";
  applyTheme(remembered("theme", isDark ? "light" : "dark"));
}
