// Asking again and again, for as long as a page is shown.

const POLL_MS = 1000;

/** Waits for `millis`, and then until the tab can be seen. @param {number} millis */
async function pause(millis) {
  await new Promise((wake) => setTimeout(wake, millis));
  while (document.hidden) {
    await new Promise((wake) =>
      document.addEventListener("visibilitychange", wake, { once: true }),
    );
  }
}

/**
 * Runs `task` about once a second, while `element` is in the page.
 * @param {Element} element @param {() => Promise<void>} task
 * @param {number} restFactor How many times as long as the task took it rests, if that is longer.
 */
export async function poll(element, task, restFactor) {
  while (element.isConnected) {
    const started = performance.now();
    await task();
    await pause(Math.max(POLL_MS, restFactor * (performance.now() - started)));
  }
}
