// Places the boxes, inside their agents, runs and opened stages: left to right, or downward.

import { boxSize, fileSize } from "./box.js";

/** Dagre's time grows steeply with the depth of its groups. */
const MAX_NESTING = 8;
/** The room beside the boxes, for the arcs that pass them. */
const ARC_ROOM = 64;

/** Dagre's own groups also hold the edges that pass through them. @param {Box[]} boxes */
function around(boxes) {
  const [x, y] = [
    Math.min(...boxes.map((it) => it.x)) - 12,
    Math.min(...boxes.map((it) => it.y)) - 27,
  ];
  const width = Math.max(...boxes.map((it) => it.x + it.width)) + 12 - x;
  return { x, y, width, height: Math.max(...boxes.map((it) => it.y + it.height)) + 12 - y };
}

/**
 * From the outside in. Each is a key, a kind and a label.
 * @param {Scene} scene @param {OutlineNode} node @param {Map<number, OutlineNode>} nodes
 */
function groupsOf(scene, node, nodes) {
  const steps = [node.step];
  for (let up = node.within; up >= 0; up = nodes.get(up)?.within ?? -1) steps.unshift(up);
  const agent = scene.agent(steps[0]);
  const groups = agent
    ? [[`agent ${scene.data.agents[steps[0]]}`, "agent", scene.agentLabel(agent)]]
    : [];
  let run = "";
  for (const step of steps) {
    if (scene.run(step) && scene.run(step) !== run) {
      run = scene.run(step);
      groups.push([
        `${groups.at(-1)?.[0]} run ${scene.data.runs[step]}`,
        "run",
        scene.labels.get(`run ${run}`) ?? run,
      ]);
    }
    if (step !== node.step || node.isOpen)
      groups.push([`stage ${step}`, "stage", `inside ${scene.title(step)}`]);
  }
  return groups.slice(0, MAX_NESTING + 2);
}

/**
 * Sets each group around what it holds.
 * @param {Map<string, Group>} groups The outer ones first.
 */
function fitGroups(groups) {
  for (const group of [...groups.values()].reverse()) Object.assign(group, around(group.inner));
}

/**
 * Moves all that follows downward, wherever the label of a group would touch what lies above it.
 * @param {Map<string, Group>} groups @param {Box[]} boxes @param {Point[]} bends
 */
function makeRoomForLabels(groups, boxes, bends) {
  /** @type {(box: Box | Group) => number} */
  const firstRow = (box) => ("inner" in box ? Math.min(...box.inner.map(firstRow)) : box.y);
  for (const group of [...groups.values()].sort((a, b) => firstRow(a) - firstRow(b))) {
    const top = firstRow(group);
    const above = [...boxes, ...groups.values()].filter(({ y, height }) => y + height <= top);
    const overlap = Math.max(...above.map(({ y, height }) => y + height)) + 10 - group.y;
    if (!(overlap > 0)) continue;
    for (const point of bends) if (point.y > top - 8) point.y += overlap;
    for (const box of boxes) if (box.y + box.height > top) box.y += overlap;
    fitGroups(groups);
  }
}

/** Numbers the runs that would have the same label. @param {Group[]} groups */
function numberNamesakes(groups) {
  for (const all of Map.groupBy(
    groups.filter(({ kind }) => kind === "run"),
    ({ label }) => label,
  ).values()) {
    if (all.length > 1) all.forEach((group, at) => (group.label += ` #${at + 1}`));
  }
}

/**
 * A curve from one box to the next, through the `bends` between them.
 * @param {Box} from @param {Box} to @param {Point[]} bends @param {boolean} isDownward
 */
function lineBetween(from, to, bends, isDownward) {
  const [first, end] = isDownward
    ? [
        { x: from.x + from.width / 2, y: from.y + from.height },
        { x: to.x + to.width / 2, y: to.y - 2 },
      ]
    : [
        { x: from.x + from.width, y: from.y + from.height / 2 },
        { x: to.x - 2, y: to.y + to.height / 2 },
      ];
  const along = isDownward ? "y" : "x";
  const between = bends.filter(
    (point) => point[along] > first[along] + 40 && point[along] < end[along] - 40,
  );
  let [path, last] = [`M${first.x} ${first.y}`, first];
  for (const point of [...between, end]) {
    const middle = (last[along] + point[along]) / 2;
    const handles = [last, point].map(({ x, y }) =>
      isDownward ? `${x} ${middle}` : `${middle} ${y}`,
    );
    path += `C${handles.join(" ")} ${point.x} ${point.y}`;
    last = point;
  }
  return path;
}

/**
 * An arc that passes beside the boxes, for a link that has no place in the layout.
 * @param {Box} from @param {Box} to @param {boolean} isDownward
 */
export function arcBetween(from, to, isDownward) {
  const [a, b] = [from, to].map(({ x, y, width, height }) =>
    isDownward ? { x: x - 2, y: y + height / 2 } : { x: x + width / 2, y: y + height + 2 },
  );
  const bulge = Math.min(ARC_ROOM, 18 + Math.hypot(a.x - b.x, a.y - b.y) / 12);
  const handles = [a, b].map(({ x, y }) =>
    isDownward ? `${Math.min(a.x, b.x) - bulge} ${y}` : `${x} ${Math.max(a.y, b.y) + bulge}`,
  );
  return `M${a.x} ${a.y}C${handles.join(" ")} ${b.x} ${b.y}`;
}

/** @param {Scene} scene @param {Outline} outline @param {boolean} isDownward @returns {Layout} */
export function layOut(scene, outline, isDownward) {
  const graph = new dagre.graphlib.Graph({ compound: true });
  const spacing = isDownward ? { rankdir: "TB", ranksep: 26 } : { rankdir: "LR", ranksep: 30 };
  graph.setGraph({ ...spacing, nodesep: 24, edgesep: 24 });
  const nodes = new Map(outline.nodes.map((node) => [node.step, node]));
  const [groups, homes] = [new Map(), new Map()];
  const place = (
    /** @type {number} */ id,
    /** @type {object} */ size,
    /** @type {string | undefined} */ group,
  ) => {
    graph.setNode(`n${id}`, size);
    if (group) graph.setParent(`n${id}`, group);
    homes.set(id, group);
  };
  for (const node of outline.nodes) {
    let outer;
    for (const [key, kind, label] of groupsOf(scene, node, nodes)) {
      if (!groups.has(key)) {
        graph.setNode(key, {});
        if (outer) graph.setParent(key, outer);
        groups.set(key, { kind, label, inner: [] });
        groups.get(outer)?.inner.push(groups.get(key));
      }
      outer = key;
    }
    place(node.step, boxSize(scene, node, isDownward), outer);
  }
  for (const file of outline.files) place(file.id, fileSize(file), homes.get(file.home));
  for (const [from, to] of outline.edges) graph.setEdge(`n${from}`, `n${to}`, {});
  dagre.layout(graph);

  const boxes = new Map();
  for (const [id, home] of homes) {
    const { x, y, width, height } = graph.node(`n${id}`);
    boxes.set(id, { x: x - width / 2, y: y - height / 2, width, height });
    groups.get(home)?.inner.push(boxes.get(id));
  }
  const bends = outline.edges.map(([from, to]) =>
    graph.edge(`n${from}`, `n${to}`).points.slice(1, -1),
  );
  fitGroups(groups);
  if (isDownward) makeRoomForLabels(groups, [...boxes.values()], bends.flat());
  numberNamesakes([...groups.values()]);
  const lines = outline.edges.map(([from, to], at) => {
    return { from, to, path: lineBetween(boxes.get(from), boxes.get(to), bends[at], isDownward) };
  });
  const { x, y, width, height } = boxes.size
    ? around([...boxes.values(), ...groups.values()])
    : { x: 0, y: 0, width: 0, height: 0 };
  const room = isDownward ? ARC_ROOM / 2 : 0;
  return {
    bounds: { x: x - room, y, width: width + room, height: height + ARC_ROOM },
    boxes,
    groups: [...groups.values()],
    lines,
    isDownward,
  };
}
