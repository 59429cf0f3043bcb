// Clusters as a diagram, in which similar clusters are adjacent.

/** From 0 to 1: the Bhattacharyya coefficient of two groups, as a mean over the attributes. */
function computeSimilarity(attributes, first, second) {
  function computeOverlap({ shares, means, deviations }) {
    if (shares) {
      const [a, b] = [shares[first], shares[second]].map((groupShares) => [
        ...groupShares,
        Math.max(1 - sum(groupShares), 0),
      ]);
      return sum(a.map((share, index) => Math.sqrt(share * b[index])));
    }
    const [a, b] = [deviations[first], deviations[second]];
    if (means[first] === null || means[second] === null || !(a || b))
      return Number(means[first] === means[second]);
    return (
      Math.sqrt((2 * a * b) / (a * a + b * b)) *
      Math.exp(-((means[first] - means[second]) ** 2) / (4 * (a * a + b * b)))
    );
  }
  return sum(attributes.map(computeOverlap)) / attributes.length;
}

function renderClusterDiagramView({ cases, groups, attributes }) {
  const nodes = groups.map(() => ({ always: true }));
  const links = nodes
    .flatMap((from, second) =>
      nodes
        .slice(0, second)
        .map((to, first) => ({
          from,
          to,
          first,
          second,
          similarity: computeSimilarity(attributes, first + 1, second + 1),
        })),
    )
    .sort((a, b) => b.similarity - a.similarity);
  const weakest = links.at(-1).similarity;
  for (const link of links) {
    link.weight = ((link.similarity - weakest) / (links[0].similarity - weakest || 1)) ** 2;
    link.tip = `${groups[link.first].name} and ${groups[link.second].name}: ${formatPercent(link.similarity, 0)} alike`;
    link.undirected = true;
  }
  const share = (value) => formatPercent(value, 0);
  const shadings = [
    ["Share of cases", groups.map((group) => group.cases / cases), share],
    ...attributes.flatMap(({ name, states, shares, means, deviations }) =>
      states
        ? states.map((state, index) => [
            `${name} = ${formatState(state)}`,
            shares.slice(1).map((groupShares) => groupShares[index]),
            share,
          ])
        : [[name, means.slice(1), (value) => formatValue(name, value, deviations[0])]],
    ),
  ];
  const [plot, viewState] = [createGraph(), { shading: 0, count: Math.min(links.length, nodes.length + 2) }];
  const columns = [
    defineTextColumn("Cluster", (link) => groups[link.first].name),
    defineTextColumn("Other cluster", (link) => groups[link.second].name),
    defineBarColumn("Similarity", (link) => link.similarity, formatPercent, 1),
  ];
  const createSimilarityTable = () =>
    createDataTable({ noun: "pair", columns, rows: links, sortColumn: columns[2] });
  const createSetter = (name) => (value) => {
    viewState[name] = value;
    const [, values, format] = shadings[viewState.shading];
    const presentValues = values.filter((mean) => mean !== null);
    const [low, high] = [findMin(presentValues), findMax(presentValues)];
    nodes.forEach((node, index) => {
      node.name = `${groups[index].name} · ${format(values[index])}`;
      node.shade = values[index] === null ? 0 : (values[index] - low) / (high - low || 1);
    });
    return card.show(plot.draw(nodes, links.slice(0, viewState.count)), createSimilarityTable);
  };
  const controls = [
    createDropdown(
      "Shade by",
      shadings.map(([name]) => name),
      createSetter("shading"),
    ),
    createSlider("Closest links", 0, Math.min(links.length, 150), viewState.count, createSetter("count")),
  ];
  const card = createFigureCard("Clusters", controls);
  return [createSetter("shading")(0), createHint("A thicker line joins clusters that are more similar.")];
}

registerView("clusters", renderClusterDiagramView);
