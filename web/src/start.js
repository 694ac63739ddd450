// The frame around every page: which page is shown, and keeping it up to date.

import { address, fragment, go, remembered, takeToken } from "./address.js";
import { fill, h, icon, iconButton } from "./dom.js";
import { fileSource } from "./file.js";
import { serverSource } from "./server.js";
import { SessionPage } from "./session.js";
import { SessionsPage } from "./sessions.js";
import { problem } from "./words.js";

const POLL = 1000;

/** @param {string} theme */
function applyTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

function switchTheme() {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const isDark = (document.documentElement.dataset.theme ?? usual) === "dark";
  applyTheme(remembered("theme", isDark ? "light" : "dark"));
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (
    !(event.target instanceof Element) ||
    event.target.closest("input[type=search], textarea, dialog")
  )
    return;
  if (event.key === "Escape" && address().step) go({ step: undefined });
  if (event.key !== "/") return;
  event.preventDefault();
  document.querySelector("header")?.querySelector("input")?.focus();
}

class Shell {
  /** @type {SessionPage | SessionsPage | undefined} */
  page;
  tools = h("div", { class: "tools" });
  status = h("span", { class: "quiet small" });
  errors = h("div", { class: "warnings" });
  body = h("div", { class: "page" });

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
    const home = h(
      "a",
      { class: "brand", href: "#", title: "All sessions" },
      icon("logo"),
      "agentlog",
    );
    const header = h(
      "header",
      {},
      home,
      this.tools,
      this.status,
      iconButton("theme", "Switch between light and dark", switchTheme),
    );
    document.body.prepend(h("div", { class: "app" }, header, this.errors, this.body));
  }

  route() {
    takeToken();
    const { session } = address();
    if (this.page && this.page.session === session) return this.page.show();
    const page =
      session === undefined ? new SessionsPage(this.source) : new SessionPage(this.source, session);
    this.page = page;
    document.title = session ? `${session} · agentlog` : "agentlog";
    fill(this.tools, page.tools);
    fill(this.body, page.element);
    this.follow(page);
  }

  /** For as long as it is the page that is shown. @param {SessionPage | SessionsPage} page */
  async follow(page) {
    do {
      const started = performance.now();
      const error = await page.refresh().catch((error) => error);
      if (this.page !== page) return;
      if (!error || this.errors.textContent !== problem(error).textContent)
        fill(this.errors, error && problem(error));
      this.status.textContent = this.source.file?.note ?? (error ? "○ Not live" : "● Live");
      if (this.source.file) return;
      // A long history that keeps growing must not take all the time there is.
      const pause = Math.max(POLL, 3 * (performance.now() - started));
      do await new Promise((wake) => setTimeout(wake, pause));
      while (document.hidden);
    } while (this.page === page);
  }
}

export function start() {
  applyTheme(remembered("theme"));
  const bundle = document.getElementById("bundle")?.textContent;
  const shell = new Shell(bundle ? fileSource(bundle) : serverSource());
  if (shell.source.file && !address().session) {
    history.replaceState(null, "", fragment({ ...address(), session: shell.source.file.session }));
  }
  addEventListener("hashchange", () => shell.route());
  addEventListener("keydown", shortcut);
  shell.route();
}
