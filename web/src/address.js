// The address bar holds all that a link needs: the session, the view, the moment and the step.

import { h } from "./dom.js";

/** @returns {Address} */
export function address() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Address} place */
export function fragment(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value !== undefined))}`;
}

/** @param {Address} changes */
export function go(changes) {
  location.hash = fragment({ ...address(), ...changes });
}

/** Like `go`, for a move too small to go back to. @param {Address} changes */
export function slide(changes) {
  location.replace(fragment({ ...address(), ...changes }));
}

/** @param {string} session */
export function sessionLink(session) {
  return h("a", { href: fragment({ session }), "data-key": session }, session);
}

/** Takes the token out of the address, so that a link can be passed on without it. */
export function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  const token = given.get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    given.delete("token");
    history.replaceState(null, "", `#${given}`);
  }
}

/** A setting that outlasts the page, where the browser allows. @param {string} name @param {string} [value] */
export function remembered(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(name, value);
    return localStorage.getItem(name) ?? "";
  } catch {
    return value ?? "";
  }
}
