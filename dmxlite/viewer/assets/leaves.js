// A tree's figures as text: the details of a node, the table of leaves and the summary.
// An entry of a node's `states` is [state index, case count, smoothed probability].

const getTopState = (node) =>
  node.states.reduce((best, entry) => (entry[2] > best[2] ? entry : best), [0, 0, -1]);
const getTypicalError = (node) => Math.sqrt(node.formula.residual_variance);
const getRule = (node) => (node.parent < 0 ? "All" : node.path);
const getLeaves = ({ nodes }) => {
  const parents = new Set(nodes.map((node) => node.parent));
  return nodes.filter((_, index) => !parents.has(index));
};

function createNodeDetails(tree, node, colors) {
  const [root] = tree.nodes;
  const head = [
    createElement("h2", abbreviateEdges(node.caption)),
    createHint(`${formatCount(node.cases, "case")}, ${formatPercent(node.cases / root.cases)} of all`),
  ];
  const tail = [
    node !== root && [createElement("h3", "Path"), createElement("p", abbreviateEdges(node.path))],
    createElement("h3", "Node ID"),
    createElement("p", createElement("code", node.id)),
  ];
  if (node.formula) {
    const figures = [
      ["Mean", formatValue(tree.name, node.formula.mean, getTypicalError(node))],
      ["Typical error", formatDifference(tree.name, getTypicalError(node))],
    ];
    const formula = createFormula(tree.name, node.formula);
    return [head, createTiles(figures), createElement("h3", "Formula"), formula, tail];
  }
  const createStateRow = ([state, cases, probability]) =>
    createElement(
      "div.outcome",
      createElement("span", formatState(tree.states[state])),
      createElement("small", formatCount(cases, "case")),
      createElement("b", formatPercent(cases / node.cases)),
      createMeter(cases / node.cases, colors[state]),
      createElement("small.probability", `Predicted probability ${formatPercent(probability)}`),
    );
  const otherCount = node.cases - sum(node.states.map(([, cases]) => cases));
  return [
    head,
    createElement("h3", tree.name),
    node.states.toSorted((a, b) => b[2] - a[2]).map(createStateRow),
    otherCount > 0 && createHint(`${formatCount(otherCount, "case")} in other states`),
    createHint("A predicted probability is smoothed, so it can differ from the share of cases."),
    tail,
  ];
}

/** A click on a rule calls `onSelect` with its leaf. */
function createLeafTable(tree, onSelect) {
  const createLink = (rule, leaf) =>
    createElement("button.rule", { type: "button", onclick: () => onSelect(leaf) }, abbreviateEdges(rule));
  const predictionColumns = tree.nodes[0].formula
    ? [
        defineValueColumn("Mean", tree.name, (leaf) => leaf.formula.mean, getTypicalError),
        defineNumberColumn("Typical error", getTypicalError, (error) => formatDifference(tree.name, error)),
        defineTextColumn("Formula", (leaf) => createFormula(tree.name, leaf.formula).textContent, String),
      ]
    : [
        defineTextColumn("Prediction", (leaf) => getStateLabel(tree.states[getTopState(leaf)[0]] ?? null)),
        defineNumberColumn("Share of cases", (leaf) => getTopState(leaf)[1] / leaf.cases, (share) => formatPercent(share)),
        defineBarColumn("Smoothed probability", (leaf) => getTopState(leaf)[2], formatPercent, 1),
      ];
  const columns = [
    defineTextColumn("Rule", getRule, createLink),
    defineNumberColumn("Cases", (leaf) => leaf.cases),
    ...predictionColumns,
    defineTextColumn("Node ID", (leaf) => leaf.id, (id) => createElement("code", id)),
  ];
  return createDataTable({ noun: "leaf", columns, rows: getLeaves(tree), sortColumn: columns[1] });
}

function summarizeTree(tree) {
  const leaves = getLeaves(tree);
  if (leaves.length === 1) return `The tree of ${tree.name} has no split.`;
  const leaf = leaves.reduce((largest, node) => (node.cases > largest.cases ? node : largest));
  const [state, cases] = leaf.formula ? [] : getTopState(leaf);
  const prediction = leaf.formula
    ? `their mean is ${formatValue(tree.name, leaf.formula.mean, getTypicalError(leaf))}`
    : `${formatPercent(cases / leaf.cases)} of them have ${tree.name} = ${formatState(tree.states[state])}`;
  return (
    `The tree of ${tree.name} has ${formatCount(leaves.length, "leaf")}. The largest holds the ` +
    `${formatCount(leaf.cases, "case")} where ${abbreviateEdges(leaf.path)}; ${prediction}.`
  );
}
