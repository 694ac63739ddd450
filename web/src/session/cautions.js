// Every reason to doubt what a session's page shows.

import { fill, h } from "../common/dom.js";
import { notices, problem } from "../common/words.js";
import { drawFileNote } from "./file_note.js";

export class Cautions {
  fileNote = h("div");
  list = h("div", { class: "warnings" });
  element = h("div", { class: "cautions" }, this.fileNote, this.list);
  /** The history that the page shows. @type {Scene | undefined} */
  scene;
  /**
   * The last event that the page has seen, if the log has since lost it.
   * @type {{ seq: number, hash: string } | undefined}
   */
  lost;

  /** @param {Source} source */
  constructor(source) {
    source.file?.contents().then(
      (contents) => fill(this.fileNote, drawFileNote(contents)),
      (error) => fill(this.fileNote, problem(error)),
    );
  }

  /** What the record is known to lack. An exported file does not know that of an ancestor. */
  get gaps() {
    return this.scene?.isWhole ? this.scene.data.record_gaps : [];
  }

  /**
   * Takes in a newly loaded history, which should go on from the one before.
   * @param {Scene} scene
   */
  follow(scene) {
    const last = this.scene && {
      seq: this.scene.length - 1,
      hash: this.scene.hash(this.scene.length - 1),
    };
    const seen = this.lost ?? last;
    this.lost = seen && scene.hash(seen.seq) !== seen.hash ? seen : undefined;
    this.scene = scene;
  }

  /**
   * @param {Verification | undefined} verification
   * @param {string} failure An error that the frame shows already.
   */
  draw(verification, failure) {
    const { scene, lost } = this;
    const { damage = [], warnings = [] } = verification ?? {};
    const cause = scene && "Nothing that this page shows is vouched for until that is mended.";
    const fresh = h(
      "div",
      {},
      damage.filter((text) => text !== failure).map((text) => problem(new Error(text, { cause }))),
      lost &&
        problem(
          `The log was cut short or rewritten while this page was open: it no longer holds the event ${lost.hash}.`,
        ),
      notices(this.gaps, "Gap in the record"),
      notices([...new Set([...(scene?.isWhole ? scene.data.warnings : []), ...warnings])]),
    );
    if (fresh.textContent !== this.list.textContent) fill(this.list, fresh);
  }
}
