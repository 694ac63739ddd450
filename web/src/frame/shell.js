// The frame around every page: which page is shown, and keeping it up to date.

import { address, linkTo } from "../common/address.js";
import { copyLinkButton } from "../common/copy_link.js";
import { fill, h, icon, iconButton, takeFocus } from "../common/dom.js";
import { poll } from "../common/poll.js";
import { problem } from "../common/words.js";
import { SessionPage } from "../session/page.js";
import { signIn, signOut } from "../sources/sign_in.js";
import { chosenSessions } from "../store/filters.js";
import { STORE_PAGES, StorePage } from "../store/page.js";
import { switchTheme } from "./theme.js";

/** A long history that keeps growing must not take all the time there is. */
const REST_FACTOR = 3;

export class Shell {
  /** @type {Page | undefined} */
  page;
  key = "";
  links = h("nav", { "aria-label": "Store" });
  tools = h("div", { class: "tools" });
  status = h("span", { class: "quiet small live" });
  errors = h("div", { class: "warnings" });
  body = h("main", { class: "page" });

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
    const brand = [icon("logo"), h("span", {}, "agentlog")];
    const header = h(
      "header",
      {},
      source.file
        ? h("span", { class: "brand" }, brand)
        : linkTo({}, brand, { class: "brand", "aria-label": "agentlog" }),
      !source.file && this.links,
      this.tools,
      this.status,
      copyLinkButton("this view", () => this.page?.place() ?? {}),
      iconButton("theme", "Switch between light and dark", switchTheme),
      !source.file && iconButton("leave", "Sign out of this browser", signOut),
    );
    document.body.prepend(h("div", { class: "app" }, header, this.body));
  }

  async route() {
    const { source } = this;
    if (!source.file) await signIn();
    const { session = source.file?.session, page: wanted = "" } = address();
    const name = Object.hasOwn(STORE_PAGES, wanted) ? wanted : "";
    const links = Object.entries(STORE_PAGES).map(([page, { label }]) =>
      linkTo({ page, ...chosenSessions() }, label, {
        class: "tab",
        "aria-current": !session && page === name && "page",
      }),
    );
    fill(this.links, links);
    const key = session ? `session ${session}` : `store ${name}`;
    if (this.page && this.key === key) return this.page.show();
    const isFirst = !this.page;
    const page =
      session || source.file ? new SessionPage(source, session ?? "") : new StorePage(source, name);
    [this.page, this.key] = [page, key];
    fill(this.tools, page.tools);
    fill(this.errors);
    fill(this.body, this.errors, page.element);
    // The link that led here is gone, and the keyboard would start from the top again.
    if (!isFirst && document.activeElement === document.body) takeFocus(this.body);
    if (source.file) await this.refresh(page);
    else await poll(page.element, () => this.refresh(page), REST_FACTOR);
  }

  /** @param {Page} page */
  async refresh(page) {
    const error = await page.refresh().catch((error) => error);
    if (this.page !== page) return;
    if (!error || this.errors.textContent !== problem(error).textContent)
      fill(this.errors, error && problem(error));
    if (!this.source.file) this.status.textContent = error ? "○ Not live" : "● Live";
  }
}
