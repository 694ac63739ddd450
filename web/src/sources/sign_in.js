// The token. It is kept in the browser's storage for this very origin, so that every tab has it.
// It is no cookie, which a browser would also send to other ports, and on another site's behalf.

import { remembered } from "../common/storage.js";

/** @param {string} token */
export function authorization(token = remembered("token")) {
  return { Authorization: `Bearer ${token}` };
}

/**
 * Takes a token out of the address. It replaces the one that is kept only if the server accepts it.
 */
export async function signIn() {
  const given = new URLSearchParams(location.hash.slice(1));
  const token = given.get("token");
  if (!token) return;
  given.delete("token");
  history.replaceState(null, "", `#${given}`);
  const isAccepted = await fetch("viewer/role", { headers: authorization(token) }).then(
    (response) => response.status !== 401,
    () => false,
  );
  if (isAccepted) remembered("token", token);
}

export function signOut() {
  remembered("token", "");
  location.reload();
}
