// Characters of recorded text that a browser would hide, or would reorder the text for.

/** Control characters but tabs and line ends, and those that override the direction of text. */
const UNSEEN = /(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
// eslint-disable-next-line no-control-regex
const COLOUR_CODES = /\x1b\[[\d;]*m/g;

/**
 * `text` with such characters spelt as the command line spells them, so that it reads as it is.
 * @param {string} text
 */
export function withControlsSpelt(text) {
  return text.replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0);
    const digits = code.toString(16);
    return code < 0x80 ? `\\x${digits.padStart(2, "0")}` : `\\u{${digits}}`;
  });
}

/** A program's output without the codes that colour it in a terminal. @param {string} text */
export function withoutColours(text) {
  return text.replace(COLOUR_CODES, "");
}
