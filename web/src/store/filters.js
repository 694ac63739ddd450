// The fields above a page about the store. Each stands for one part of the address.

import { address, go, slide } from "../common/address.js";
import { field } from "../common/dialog.js";
import { button, fill, h, isNarrow } from "../common/dom.js";
import { figure, inWords } from "../common/words.js";

const ROWS_A_PAGE = 50;

/** What chooses sessions, on every page. @type {Filter[]} */
export const SESSION_FILTERS = [
  { key: "project", label: "Project", hint: "any" },
  { key: "client", label: "Client", hint: "any" },
  { key: "since", label: "Since", hint: "7d, or 2026-01" },
  { key: "until", label: "Until", hint: "now" },
];

/**
 * The parts of `place` that `filters` stand for.
 * @param {Filter[]} filters @param {Address} place
 * @returns {Address}
 */
export function valuesOf(filters, place) {
  return Object.fromEntries(
    filters.filter(({ key }) => place[key]).map(({ key }) => [key, place[key]]),
  );
}

export function chosenSessions(place = address()) {
  return valuesOf(SESSION_FILTERS, place);
}

/** How many rows of a long list `place` asks for. @param {Address} place */
export function rowLimit(place, first = ROWS_A_PAGE) {
  return Math.max(first, Math.floor(Number(place.rows)) || 0);
}

/** The button under a list that has more. @param {number} shown @param {number} all */
export function moreRows(shown, all) {
  const more = button("Show more", () => slide({ rows: String(shown * 2) }));
  return (
    shown < all &&
    h(
      "p",
      { class: "row lead" },
      more,
      h("span", { class: "quiet" }, `${figure(shown)} of ${figure(all)}`),
    )
  );
}

export class FilterForm {
  /** @type {Map<Filter, HTMLInputElement | HTMLSelectElement>} */
  controls = new Map();
  /** The suggestions for a field, by its key. @type {Map<string, HTMLDataListElement>} */
  lists = new Map();
  /** @type {Address} */
  shown = {};

  /** @param {Filter | undefined} main The wide field, if there is one. @param {Filter[]} others */
  constructor(main, others) {
    const clear = () => this.change(Object.fromEntries(others.map(({ key }) => [key, undefined])));
    this.clear = button("Clear filters", clear, { class: "link" });
    const fields = others.map((filter) => field(filter.label, this.control(filter, "text")));
    // On a phone the filters would fill the first screen.
    const isOpen = !isNarrow() || others.some(({ key }) => address()[key]);
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.apply();
    };
    this.element = h(
      "form",
      { class: "filters", role: "search", onsubmit },
      main &&
        h(
          "div",
          { class: "main-field" },
          this.control(main, "search"),
          h("button", { class: "primary" }, main.verb),
        ),
      h(
        "details",
        { open: isOpen },
        h("summary", {}, "Filters"),
        h("div", { class: "fields-row" }, fields, this.clear),
      ),
      [...this.lists.values()],
    );
    this.others = others;
  }

  /** @param {Filter} filter @param {string} type */
  control(filter, type) {
    const { key, label, hint, choices } = filter;
    const onchange = () => this.apply();
    const options = ["", ...(choices ?? [])].map((value) =>
      h("option", { value }, inWords(value) || hint),
    );
    const isMain = type === "search";
    // Clearing a search box is no change until it loses the keyboard.
    const oninput = () => isMain && !control.value && this.apply();
    const control = choices
      ? h("select", { onchange }, options)
      : h("input", {
          type,
          placeholder: hint,
          list: `${key}-list`,
          "aria-label": isMain && label,
          onchange: !isMain && onchange,
          oninput,
        });
    if (!choices) this.lists.set(key, h("datalist", { id: `${key}-list` }));
    this.controls.set(filter, control);
    return control;
  }

  apply() {
    const values = [...this.controls].map(([{ key }, { value }]) => [key, value.trim()]);
    this.change({ ...Object.fromEntries(values), rows: undefined });
  }

  /**
   * Changes the address, and the fields with it. The browser tells of a new address only later, and
   * by then the reader may have typed or searched again.
   * @param {Address} changes
   */
  change(changes) {
    go(changes);
    this.show(address());
  }

  /** @param {Address} place */
  show(place) {
    for (const [{ key }, control] of this.controls) {
      // The reader may be typing in one field while the change of another arrives.
      if (place[key] !== this.shown[key]) control.value = place[key] ?? "";
    }
    this.shown = place;
    this.clear.hidden = !this.others.some(({ key }) => place[key]);
  }

  /** @param {string} key @param {(string | null)[]} values */
  suggest(key, values) {
    const [list, distinct] = [this.lists.get(key), [...new Set(values)].filter(Boolean).sort()];
    if (list && list.children.length !== distinct.length)
      fill(
        list,
        distinct.map((value) => h("option", { value })),
      );
  }
}
