// What the browser keeps for this server's address, for all of its tabs.

/**
 * Stands in where the browser allows no storage, until the page closes.
 * @type {Map<string, string>}
 */
const unsaved = new Map();

/**
 * Gives a setting, after setting it to `value` if that is given.
 * @param {string} name @param {string} [value]
 */
export function remembered(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(name, value);
    return localStorage.getItem(name) ?? "";
  } catch {
    if (value !== undefined) unsaved.set(name, value);
    return unsaved.get(name) ?? "";
  }
}
