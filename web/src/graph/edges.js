// The edges between the boxes that are drawn.

/** How many edges may pass through one hidden statement. */
const MAX_PASSED = 16;

/**
 * For each box, the boxes that lead to it.
 * @param {Moment} moment @param {OutlineNode[]} nodes
 * @param {Int32Array} standIn @param {(step: number) => number | undefined} boxOf
 */
function sourcesOf(moment, nodes, standIn, boxOf) {
  /** @type {Map<number, number[]>} */
  const passed = new Map();
  const feeds = new Map(nodes.map((node) => [node.step, /** @type {Set<number>} */ (new Set())]));
  for (let step = 0; step <= moment.at; step++) {
    const to = boxOf(step);
    if (!moment.isLive(step) || (to === undefined && standIn[step] >= 0)) continue;
    /** @type {Set<number>} */
    const sources = feeds.get(to ?? -1) ?? new Set();
    moment.scene.eachUpstream(step, (up) => {
      for (const from of standIn[up] < 0 ? (passed.get(up) ?? []) : [boxOf(up)]) {
        if (from !== undefined && from !== to) sources.add(from);
      }
    });
    if (to === undefined && sources.size) passed.set(step, [...sources].slice(-MAX_PASSED));
  }
  return feeds;
}

/**
 * Leaves out each edge that a longer path implies. Among stacks, an edge can also lead `back` to an
 * earlier box.
 * @param {Parameters<typeof sourcesOf>} given
 */
export function edgesOf(...given) {
  /** @type {Map<number, Set<number>>} */
  const reached = new Map();
  const [edges, back] = /** @type {[number, number][][]} */ ([[], []]);
  for (const [to, sources] of sourcesOf(...given)) {
    const above = new Set();
    for (const from of [...sources].sort((a, b) => b - a)) {
      if (from > to) back.push([from, to]);
      if (from > to || above.has(from)) continue;
      edges.push([from, to]);
      for (const box of [from, ...(reached.get(from) ?? [])]) above.add(box);
    }
    reached.set(to, above);
  }
  return { edges, back };
}
