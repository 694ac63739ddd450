// Keeps a click that a live session would otherwise lose.

/** A pointer that has moved further between press and release has dragged. */
const MAX_MOVE_PIXELS = 4;

/**
 * What tells the control that `target` is part of from others, and is the same once it is redrawn.
 * @param {Element} target
 */
function controlKey(target) {
  const control = target.closest("[data-key], [data-seq]");
  return control?.getAttribute("data-key") ?? control?.getAttribute("data-seq");
}

/**
 * Clicks a control that was redrawn between press and release. The browser sends it no click, since
 * it is another element than the one that was pressed.
 */
export function keepClicksAcrossRedraws() {
  /** @type {{ target: Element, key: string, x: number, y: number } | undefined} */
  let press;
  addEventListener("mousedown", ({ target, button, clientX: x, clientY: y }) => {
    const key = target instanceof Element && button === 0 && controlKey(target);
    press = key ? { target, key, x, y } : undefined;
  });
  addEventListener("mouseup", (release) => {
    const [before, { target, clientX, clientY }] = [press, release];
    press = undefined;
    if (!before || before.target.isConnected || !(target instanceof Element)) return;
    const hasMoved = Math.hypot(clientX - before.x, clientY - before.y) > MAX_MOVE_PIXELS;
    if (!hasMoved && controlKey(target) === before.key)
      target.dispatchEvent(new MouseEvent("click", release));
  });
}
