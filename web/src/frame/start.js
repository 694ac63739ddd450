// Starts the page, on the server's store or on the history that an exported file holds.

import { address, go, note } from "../common/address.js";
import { fileSource } from "../sources/file.js";
import { serverSource } from "../sources/server.js";
import { keepClicksAcrossRedraws } from "./clicks.js";
import { Shell } from "./shell.js";
import { applyTheme } from "./theme.js";

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const isTyping =
    event.target instanceof Element &&
    event.target.closest("input:not([type=range]), select, textarea, dialog");
  if (isTyping || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && address().step) go({ step: undefined });
  const box = document.querySelector("input[type=search]");
  if (event.key !== "/" || !(box instanceof HTMLElement)) return;
  event.preventDefault();
  box.focus();
}

export function start() {
  applyTheme();
  const bundle = document.getElementById("bundle")?.textContent;
  const shell = new Shell(bundle ? fileSource(bundle) : serverSource());
  if (shell.source.file && !address().session) note({ session: shell.source.file.session });
  addEventListener("hashchange", () => shell.route());
  addEventListener("keydown", shortcut);
  keepClicksAcrossRedraws();
  shell.route();
}
