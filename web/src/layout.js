// Places the boxes left to right, inside their agents, runs and opened stages.

/** Dagre's time grows steeply with the depth of its groups. */
const MAX_NESTING = 8;

/** Dagre's own groups also hold the edges that pass through them. @param {Box[]} boxes */
function around(boxes) {
  const [x, y] = [
    Math.min(...boxes.map((it) => it.x)) - 12,
    Math.min(...boxes.map((it) => it.y)) - 27,
  ];
  const width = Math.max(...boxes.map((it) => it.x + it.width)) + 12 - x;
  return { x, y, width, height: Math.max(...boxes.map((it) => it.y + it.height)) + 15 - y };
}

/** @param {{ x: number, y: number }[]} points */
function curve([first, ...rest]) {
  let [path, last] = [`M${first.x} ${first.y}`, first];
  for (const point of rest) {
    const middle = (last.x + point.x) / 2;
    path += `C${middle} ${last.y} ${middle} ${point.y} ${point.x} ${point.y}`;
    last = point;
  }
  return path;
}

/**
 * From the outside in. Each is a key, a kind and a label.
 * @param {import("./scene.js").Scene} scene @param {OutlineNode} node @param {Map<number, OutlineNode>} nodes
 */
function groupsOf(scene, node, nodes) {
  const stages = node.isOpen ? [node.step] : [];
  for (let up = node.within; up >= 0; up = nodes.get(up)?.within ?? -1) stages.unshift(up);
  const top = stages[0] ?? node.step;
  const [agent, run] = [scene.agent(top), scene.run(top)];
  const groups = stages
    .slice(0, MAX_NESTING)
    .map((step) => [`stage ${step}`, "stage", scene.title(step)]);
  if (run)
    groups.unshift([
      `run ${scene.data.agents[top]} ${scene.data.runs[top]}`,
      "run",
      scene.labels.get(`run ${run}`) ?? run,
    ]);
  if (agent) groups.unshift([`agent ${scene.data.agents[top]}`, "agent", scene.agentLabel(agent)]);
  return groups;
}

/**
 * @param {import("./scene.js").Scene} scene @param {Outline} outline
 * @param {(node: OutlineNode) => { width: number, height: number }} sizeOf
 * @returns {Layout}
 */
export function layOut(scene, outline, sizeOf) {
  const graph = new dagre.graphlib.Graph({ compound: true });
  graph.setGraph({
    rankdir: "LR",
    nodesep: 24,
    ranksep: 34,
    edgesep: 24,
    marginx: 16,
    marginy: 24,
  });
  const nodes = new Map(outline.nodes.map((node) => [node.step, node]));
  const [groups, homes] = [new Map(), new Map()];
  for (const node of outline.nodes) {
    let outer;
    for (const [key, kind, label] of groupsOf(scene, node, nodes)) {
      if (!groups.has(key)) graph.setNode(key, {});
      if (!groups.has(key) && outer) graph.setParent(key, outer);
      if (!groups.has(key)) groups.set(key, { kind, label, outer, inner: [] });
      outer = key;
    }
    graph.setNode(`n${node.step}`, sizeOf(node));
    if (outer) graph.setParent(`n${node.step}`, outer);
    homes.set(node.step, outer);
  }

  for (const [from, to] of outline.edges) graph.setEdge(`n${from}`, `n${to}`, {});
  dagre.layout(graph);
  const boxes = new Map();
  for (const { step } of outline.nodes) {
    const { x, y, width, height } = graph.node(`n${step}`);
    boxes.set(step, { x: x - width / 2, y: y - height / 2, width, height });
    groups.get(homes.get(step))?.inner.push(boxes.get(step));
  }
  for (const group of [...groups.values()].reverse()) {
    groups.get(group.outer)?.inner.push(group);
    Object.assign(group, around(group.inner));
  }
  const line = (/** @type {number[]} */ [from, to]) => {
    const [a, b] = [graph.node(`n${from}`), graph.node(`n${to}`)];
    const bends = graph.edge(`n${from}`, `n${to}`).points.slice(1, -1);
    const ends = [
      { x: a.x + a.width / 2, y: a.y },
      { x: b.x - b.width / 2 - 2, y: b.y },
    ];
    const between = bends.filter(
      (/** @type {Box} */ it) => it.x > ends[0].x + 60 && it.x < ends[1].x - 60,
    );
    return { from, to, path: curve([ends[0], ...between, ends[1]]) };
  };
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    boxes,
    groups: [...groups.values()],
    lines: outline.edges.map(line),
  };
}
