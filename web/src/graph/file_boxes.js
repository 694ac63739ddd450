// The files that the graph draws, between the boxes that wrote and read them.

import { counted } from "../common/words.js";

/** For what one box read, and again for what it wrote. The rest share one box. */
const FILES_A_BOX = 3;
const MAX_FILE_BOXES = 60;
const MAX_READERS = 8;

/**
 * The files of the runs that are drawn. Those inside an agent's call appear when the call is
 * opened. Each has a negative `id`, to tell it from a step.
 * @param {Moment} moment @param {(step: number) => number | undefined} boxOf
 * @returns {FileBox[]}
 */
export function fileBoxesOf(moment, boxOf) {
  const { scene } = moment;
  const liveBox = (/** @type {number | null} */ step) =>
    step !== null && moment.isLive(step) ? boxOf(step) : undefined;
  /**
   * By the box that they are drawn beside, and then by name.
   * @type {Map<string, Map<string, FileBox>>}
   */
  const homes = new Map();
  scene.data.files.forEach((file, index) => {
    const writer = liveBox(file.writer);
    const readers = file.readers
      .flatMap((step) => liveBox(step) ?? [])
      .filter((box) => box !== writer);
    const home = [writer, ...readers].find((box) => box !== undefined && scene.run(box));
    if (home === undefined) return;
    const key = `${home} ${home === writer}`;
    const files = homes.get(key) ?? new Map();
    const box = files.get(file.name) ?? {
      id: -2 - index,
      name: file.name,
      home,
      writer,
      readers: [],
      step: file.writer ?? file.readers[0],
    };
    box.readers = [...new Set([...box.readers, ...readers])].slice(0, MAX_READERS);
    homes.set(key, files.set(file.name, box));
  });
  const boxes = [...homes.values()].flatMap((byName) => {
    // The files that lead on to another step matter most.
    const files = [...byName.values()].sort(
      (a, b) => Number(b.readers.length > 0) - Number(a.readers.length > 0),
    );
    if (files.length <= FILES_A_BOX + 1) return files;
    const [first, name] = [files[FILES_A_BOX], counted(files.length - FILES_A_BOX, "more file")];
    const ends =
      first.writer === first.home ? { readers: [] } : { writer: undefined, readers: [first.home] };
    return [...files.slice(0, FILES_A_BOX), { ...first, ...ends, name }];
  });
  return boxes.slice(0, MAX_FILE_BOXES);
}

/**
 * `edges`, with each that a file explains led through that file.
 * @param {[number, number][]} edges @param {FileBox[]} files
 * @returns {[number, number][]}
 */
export function throughFiles(edges, files) {
  const explained = new Set(
    files.flatMap(({ writer, readers }) => readers.map((reader) => `${writer} ${reader}`)),
  );
  const kept = edges.filter(([from, to]) => !explained.has(`${from} ${to}`));
  for (const { id, writer, readers } of files) {
    if (writer !== undefined) kept.push([writer, id]);
    for (const reader of readers) kept.push([id, reader]);
  }
  return kept;
}
