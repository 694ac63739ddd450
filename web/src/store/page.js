// A page about the whole store: its filters, and the answer to its question.

import { address } from "../common/address.js";
import { AnswerView } from "../common/answer_view.js";
import { h } from "../common/dom.js";
import { actionsQuestion } from "./actions.js";
import { blameQuestion } from "./blame.js";
import { costQuestion } from "./cost.js";
import { FilterForm, SESSION_FILTERS } from "./filters.js";
import { homeQuestion } from "./home.js";

/**
 * By their names in the address.
 * @type {Record<string, { label: string, question: (store: Store, everySession: () => Promise<SessionRows>) => Question<any> }>}
 */
export const STORE_PAGES = {
  "": { label: "Sessions", question: homeQuestion },
  actions: { label: "Actions", question: actionsQuestion },
  blame: { label: "Blame", question: blameQuestion },
  cost: { label: "Cost", question: costQuestion },
};

export class StorePage {
  tools = null;
  version = "";
  /** @type {Promise<SessionRows> | undefined} */
  listing;

  /** @param {Store} store @param {string} name */
  constructor(store, name) {
    const { label, question } = STORE_PAGES[name];
    const { main, filters, ask, draw } = question(store, () => this.everySession());
    this.store = store;
    this.form = new FilterForm(main, [...filters, ...SESSION_FILTERS]);
    this.answer = new AnswerView(ask, draw, [h("h1", {}, label), this.form.element]);
    this.element = this.answer.element;
    // The list gives the fields their suggestions. If it cannot be had, the answer says why.
    this.form.element.addEventListener("focusin", () => this.everySession().catch(() => {}));
    this.form.show(address());
    document.title = `${label} · agentlog`;
  }

  /** For titles and suggestions. It is asked for once, until the store changes. */
  everySession() {
    this.listing ??= this.store.sessions({}).then((listing) => {
      for (const key of /** @type {const} */ (["project", "client"])) {
        this.form.suggest(
          key,
          listing.sessions.map((row) => row[key]),
        );
      }
      return listing;
    });
    return this.listing;
  }

  async refresh() {
    const version = await this.store.version().catch((error) => {
      this.version = "";
      this.answer.forget();
      throw error;
    });
    if (version !== this.version) [this.version, this.listing] = [version, undefined];
    if (this.element.isConnected) await this.answer.show(address(), version);
  }

  show() {
    this.form.show(address());
    if (this.version) this.answer.show(address(), this.version);
  }

  place() {
    return this.answer.place.forLink();
  }
}
