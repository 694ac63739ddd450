// Folds the repeated calls of a loop into one box.

const MIN_STACK = 4;

/**
 * The nodes that may share a stack. In a run, those are the calls of one function within one stage,
 * up to a step that happens only once there, so calls that alternate stack too. An agent's calls
 * stack only if nothing comes between them, since their order tells the story.
 * @param {Reading} reading @param {OutlineNode[]} nodes
 */
function alikeGroups({ moment, fault }, nodes) {
  const { titles, agents, runs } = moment.scene.data;
  const groups = [];
  for (const siblings of Map.groupBy(
    nodes,
    (node) => `${node.within} ${runs[node.step]}`,
  ).values()) {
    const isInRun = runs[siblings[0].step] > 0;
    const namesakes = Map.groupBy(siblings, ({ step }) => `${agents[step]} ${titles[step]}`);
    for (const all of namesakes.values()) {
      if (all.length > 1 && isInRun) all.forEach((node, at) => (node.ordinal = at + 1));
    }
    /** @type {Map<string, OutlineNode[]>} */
    const growing = new Map();
    for (const node of siblings) {
      const { step } = node;
      // Each call that used the chosen fault is shown with its own evidence.
      const reach = !isInRun && fault?.users.get(step)?.evidence ? step : fault?.of(step);
      const key = `${agents[step]} ${titles[step]} ${moment.state(step)} ${reach}`;
      if (isInRun ? !node.ordinal : !growing.has(key)) growing.clear();
      const group = growing.get(key) ?? [];
      if (group.push(node) === 1) groups.push(group);
      growing.set(key, group);
    }
  }
  return groups;
}

/**
 * @param {Reading} reading
 * @param {OutlineNode[]} nodes In log order.
 * @param {Set<number>} spread The first step of each stack that was taken apart.
 */
export function stacked(reading, nodes, spread) {
  const boxes = [];
  for (const group of alikeGroups(reading, nodes)) {
    const staysApart = (/** @type {OutlineNode} */ node) =>
      node.isOpen || node.step === reading.selected;
    const members = spread.has(group[0].step) ? [] : group.filter((node) => !staysApart(node));
    const isStack = members.length >= MIN_STACK;
    for (const node of group) if (!isStack || staysApart(node)) boxes.push(node);
    if (isStack)
      boxes.push({
        ...members[0],
        members: members.map((node) => node.step),
        helpers: 0,
        stack: group[0].step,
      });
  }
  return boxes.sort((a, b) => a.step - b.step);
}
