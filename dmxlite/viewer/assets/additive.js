// The terms of an additive model: scores per bin for one input, and a heat map for a pair.

function drawAdditiveTerm({ inputs, bins }, output) {
  const [x, y] = inputs.map((_, axis) => bins.map((bin) => escapePlotlyText(bin.labels[axis])));
  const scores = bins.map((bin) => bin.scores[output]);
  const xaxis = { title: inputs[0], type: "category" };
  if (!y) {
    const error_y = { array: bins.map((bin) => bin.stdevs[output]), color: "var(--muted)", width: 0 };
    const trace = { type: "bar", x, y: scores, error_y, marker: { color: getColor(0) } };
    return createChart().draw([trace], { xaxis, yaxis: { title: "Score" } });
  }
  const colorscale = [getColor(1), "#f5f6f9", getColor(0)].map((color, index) => [index / 2, color]);
  const trace = { type: "heatmap", x, y, z: scores, zmid: 0, colorscale };
  return createChart().draw([trace], { xaxis, yaxis: { title: inputs[1], type: "category" } });
}

function createAdditiveTable({ inputs, bins }, output) {
  const columns = [
    ...inputs.map((name, axis) => defineTextColumn(name, (bin) => bin.labels[axis])),
    defineNumberColumn("Cases", (bin) => bin.support),
    defineNumberColumn("Score", (bin) => bin.scores[output]),
    defineNumberColumn("Standard deviation", (bin) => bin.stdevs[output]),
  ];
  return createDataTable({ noun: "bin", columns, rows: bins });
}

function renderAdditiveView({ targets }) {
  return renderPerTarget(targets, ({ intercepts, terms }, targetPicker) => {
    if (!terms.length) return [createToolbar(targetPicker), createEmptyState("No input affects the target.")];
    const [card, hint] = [createFigureCard("Scores"), createHint()];
    let [term, output] = [0, 0];
    function showTerm() {
      card.show(drawAdditiveTerm(terms[term], output), () => createAdditiveTable(terms[term], output));
      const [name, intercept] = intercepts[output];
      hint.textContent =
        `The score of ${name} is ${formatNumber(intercept)} plus one score from each term. ` +
        "Standard deviations are over the folds.";
    }
    showTerm();
    const termNames = terms.map(({ name, importance }) => `${name} (${formatNumber(importance, 3)})`);
    const outputNames = intercepts.map(([name]) => name);
    return [
      createToolbar(
        targetPicker,
        createDropdown("Term", termNames, (index) => showTerm((term = index))),
        outputNames.length > 1 && createDropdown("State", outputNames, (index) => showTerm((output = index))),
      ),
      card,
      hint,
    ];
  });
}

registerView("additive", renderAdditiveView);
