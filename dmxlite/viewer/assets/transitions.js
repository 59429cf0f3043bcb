// The Markov chain of a cluster, as a diagram or a matrix. State 0 is the start of a step, or the end.

function createTransitionMatrix(states, { steps }) {
  const probabilities = states.map(() => []);
  for (const [source, target, probability] of steps)
    probabilities[source][(target || states.length) - 1] = probability;
  const names = states.slice(1).map(formatState);
  return createMatrix({
    rowTitle: "From",
    columnTitle: "To",
    rowNames: ["Start", ...names],
    columnNames: [...names, "End"],
    getCell(row, column) {
      const probability = probabilities[row][column] ?? 0;
      const content = probability > 0 && formatPercent(probability, 0);
      return { content, color: getColor(0), intensity: probability };
    },
  });
}

function createTransitionTable(states, { steps, visits }) {
  const columns = [
    defineTextColumn("From", ([source]) => (source ? getStateLabel(states[source]) : "Start")),
    defineTextColumn("To", ([, target]) => (target ? getStateLabel(states[target]) : "End")),
    defineBarColumn("Probability", ([, , probability]) => probability, formatPercent, 1),
    defineNumberColumn("Expected per sequence", ([source, , probability]) => visits[source] * probability),
  ];
  return createDataTable({ noun: "transition", columns, rows: steps, sortColumn: columns[3] });
}

/** Draw the `count` transitions with the highest expected frequency. */
function createTransitionDiagram(states, { steps, visits }, count) {
  const nodes = [{ name: "Start", strong: true }, ...states.slice(1).map((state) => ({ name: formatState(state) }))];
  const end = { name: "End", strong: true };
  const computeFlow = ([source, , probability]) => visits[source] * probability;
  const topTransitions = [...steps].sort((a, b) => computeFlow(b) - computeFlow(a)).slice(0, count);
  const links = topTransitions.map((step) => {
    const [from, to] = [nodes[step[0]], step[1] ? nodes[step[1]] : end];
    const tooltip = `${from.name} → ${to.name}: ${formatPercent(step[2])}`;
    return {
      from,
      to,
      weight: computeFlow(step) / computeFlow(topTransitions[0]),
      label: formatPercent(step[2], 0),
      tip: tooltip,
    };
  });
  return createGraph().draw([...nodes, end], links);
}

function renderTransitionsView({ states, chains }) {
  const footer = createHint();
  const maxCount = clamp(findMax(chains.map((chain) => chain.steps.length)), 1, 150);
  const viewState = {
    chain: 0,
    matrix: 0,
    count: Math.min(maxCount, clamp(Math.round((innerWidth * innerHeight) / 32000), 12, 40)),
  };
  const createSetter = (name) => (value) => {
    viewState[name] = value;
    const chain = chains[viewState.chain];
    steps.hidden = Boolean(viewState.matrix);
    card.show(
      viewState.matrix
        ? createTransitionMatrix(states, chain)
        : createTransitionDiagram(states, chain, viewState.count),
      () => createTransitionTable(states, chain),
    );
    const topTransitions = `The busiest ${Math.min(viewState.count, chain.steps.length)} of ${formatCount(chain.steps.length, "step")}; a thicker one is taken more often. `;
    replaceContent(
      footer,
      !viewState.matrix && topTransitions,
      "A percentage is the chance of the step, from the state that it leaves.",
    );
  };
  const steps = createSlider("Steps", 1, maxCount, viewState.count, createSetter("count"));
  const clusters = createDropdown(
    "Cluster",
    chains.map((chain) => `${chain.name} (${formatNumber(chain.cases)})`),
    createSetter("chain"),
  );
  const style = createDropdown("As", ["Diagram", "Matrix"], createSetter("matrix"));
  const card = createFigureCard("Transitions", clusters, style, steps);
  createSetter("chain")(0);
  return [card, footer];
}

registerView("transitions", renderTransitionsView);
