// The links from inputs to the targets that they predict. A link is [source, target, strength].

const MAX_LABELLED_LINKS = 16;

function createDependencyTable(links) {
  const columns = [
    defineTextColumn("Input", ([source]) => source),
    defineTextColumn("Target", ([, target]) => target),
    defineBarColumn("Strength", ([, , strength]) => strength, formatNumber, links[0][2]),
  ];
  return createDataTable({ noun: "link", columns, rows: links, sortColumn: columns[2] });
}

function renderDependenciesView({ links, meaning }) {
  if (!links.length) return createEmptyState("No input predicts a target.");
  const names = links.flatMap(([source, target]) => [source, target]);
  const nodes = new Map(names.map((name) => [name, { name: formatState(name) }]));
  const targets = new Set(links.map(([, target]) => target));
  if (targets.size <= nodes.size / 2) for (const name of targets) nodes.get(name).strong = true;
  const arrows = links.map(([source, target, strength]) => ({
    from: nodes.get(source),
    to: nodes.get(target),
    weight: strength / links[0][2],
    label: formatNumber(strength, 2),
    tip: `${source} → ${target}: ${formatNumber(strength)}`,
  }));
  const graph = createGraph();
  const showLinks = (count) =>
    graph.draw(
      [...nodes.values()],
      arrows.slice(0, count).map((arrow) => (count > MAX_LABELLED_LINKS ? { ...arrow, label: "" } : arrow)),
    );
  const count = Math.min(links.length, innerWidth < 700 ? 10 : 30);
  const card = createFigureCard("Links", createSlider("Strongest links", 1, links.length, count, showLinks));
  return [card.show(showLinks(count), () => createDependencyTable(links)), createHint(`Strength: ${meaning}.`)];
}

function summarizeDependencies({ links }) {
  const linksByTarget = [...Map.groupBy(links, ([, target]) => target)];
  return linksByTarget.slice(0, MAX_SUMMARIZED_TARGETS).map(([target, targetLinks]) => {
    const inputs = targetLinks.slice(0, 3).map(([source]) => formatState(source));
    const subject = inputs.length > 1 ? "predictors" : "predictor";
    return `The strongest ${subject} of ${formatState(target)}: ${formatList(inputs)}.`;
  });
}

registerView("dependencies", renderDependenciesView, summarizeDependencies);
