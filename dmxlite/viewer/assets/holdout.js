// The model on its holdout: measures, and the lift chart and the classification matrix, or the fit.

const SHARE_MEASURES = ["Accuracy", "Precision", "Recall"];
const ERROR_MEASURES = ["RMSE", "MAE", "Bias"];
const HEADLINE_MEASURES = ["Cases", ...SHARE_MEASURES, "AUC", "Log Loss", "RMSE", "MAE", "R2", "Bias"];

function createLiftCard(lifts) {
  const plot = createChart();
  const x = range(101);
  function showCurve(index) {
    const { state, reached, share } = lifts[index];
    const buildReferenceLine = (name, xs, y, dash) => ({
      name,
      x: xs,
      y,
      mode: "lines",
      hoverinfo: "skip",
      line: { color: "var(--missing)", width: 1.5, dash },
    });
    const hovertext = reached.map(
      (value, percentile) =>
        `The most probable ${percentile}% of cases hold ${value.toFixed(1)}%<br>lift ${percentile ? (value / percentile).toFixed(2) : "–"}`,
    );
    const curve = {
      name: "Model",
      legendrank: 1,
      x,
      y: reached,
      mode: "lines",
      line: { color: getColor(0), width: 2.5 },
      hovertext,
      hoverinfo: "text",
    };
    const buildAxis = (title) => ({ title, ticksuffix: "%", range: [0, 101], fixedrange: true });
    plot.draw(
      [
        buildReferenceLine("Ideal", [0, 100 * share, 100], [0, 100, 100], "solid"),
        buildReferenceLine("Random guess", [0, 100], [0, 100], "dash"),
        curve,
      ],
      {
        xaxis: buildAxis("Cases, most probable first"),
        yaxis: buildAxis(`Share of “${truncateText(formatState(state), 24)}” reached`),
        hovermode: "x",
      },
    );
    const columns = [
      defineNumberColumn("Cases %", (percentile) => percentile),
      defineNumberColumn("Reached %", (percentile) => reached[percentile], (value) => value.toFixed(1)),
      defineNumberColumn("Lift", (percentile) => (percentile ? reached[percentile] / percentile : null)),
    ];
    return card.show(plot, () => createDataTable({ noun: "percentile", columns, rows: x }));
  }
  const states = lifts.map((lift) => formatState(lift.state));
  const card = createFigureCard("Lift chart", createDropdown("State", states, showCurve));
  return showCurve(0);
}

const countActualStates = (counts) => counts.map((_, actual) => sum(counts.map((row) => row[actual])));

function createMatrixCard({ states, counts }) {
  const names = counts.map((_, index) => (index < states.length ? getStateLabel(states[index]) : "Other states"));
  const [labels, totals] = [names.map(abbreviateEdges), countActualStates(counts)];
  const getShare = (predicted, actual) => counts[predicted][actual] / (totals[actual] || 1);
  function getCell(predicted, actual) {
    const [count, share] = [counts[predicted][actual], getShare(predicted, actual)];
    const diagonalColor = actual < states.length ? getColor(0) : "var(--missing)";
    return {
      content: [createElement("b", formatNumber(count)), count > 0 && createElement("small", formatPercent(share, 0))],
      color: predicted === actual ? diagonalColor : getColor(1),
      intensity: 0.8 * share,
    };
  }
  const columns = [
    defineTextColumn("Predicted", ([predicted]) => names[predicted]),
    defineTextColumn("Actual", ([, actual]) => names[actual]),
    defineNumberColumn("Cases", ([predicted, actual]) => counts[predicted][actual]),
    defineNumberColumn("Share of actual", (cell) => getShare(...cell), (share) => formatPercent(share)),
  ];
  const rows = names.flatMap((_, predicted) => names.map((_, actual) => [predicted, actual]));
  const axes = { rowTitle: "Predicted", columnTitle: "Actual", rowNames: labels, columnNames: labels };
  const note = createHint("A percentage is of the cases in that actual state.");
  return createFigureCard("Classification matrix").show(
    createElement("div.slot", createMatrix({ ...axes, getCell }), note),
    () => createDataTable({ noun: "cell", columns, rows }),
  );
}

function formatMeasure(target, key, value) {
  if (value == null) return "–";
  if (SHARE_MEASURES.includes(key)) return formatPercent(value);
  if (ERROR_MEASURES.includes(key)) return formatDifference(target, value, 3);
  return key === "Cases" ? formatNumber(value) : value.toFixed(3);
}

function createMeasureTable({ name, measures }) {
  const columns = [
    defineTextColumn("Measure", (key) => key),
    defineNumberColumn("Value", (key) => measures[key], (value, key) => formatMeasure(name, key, value)),
  ];
  const table = createDataTable({ noun: "measure", columns, rows: Object.keys(measures) });
  return createElement("details.card.scroll", createElement("summary", "All measures"), table);
}

function renderAccuracyView({ targets }) {
  return renderPerTarget(targets, (target, targetPicker) => {
    const { name, problem, notices, measures, fit, lifts, matrix } = target;
    const note = createHint(["On the cases held out from training", ...notices].join("; "), ".");
    if (problem) return [createToolbar(targetPicker, note), createEmptyState(problem)];
    const figures = HEADLINE_MEASURES.filter((key) => measures[key] != null).map((key) => [
      key.replace("2", "²"),
      formatMeasure(name, key, measures[key]),
    ]);
    const cards = matrix
      ? [lifts.length > 0 && createLiftCard(lifts), createMatrixCard(matrix)]
      : createFitCard("Fit", name, fit);
    return [
      createToolbar(targetPicker, note),
      createTiles(figures),
      createElement("div.halves", cards),
      createMeasureTable(target),
    ];
  });
}

function summarizeAccuracy({ name, problem, measures, matrix }) {
  if (problem) return `${name} could not be tested: ${problem}.`;
  const format = (key) => formatMeasure(name, key, measures[key]);
  const opening = `On ${formatCount(measures.Cases, "case")} held out from training,`;
  if (!matrix) {
    const fit = measures.R2 == null ? "" : ` R² is ${format("R2")}, where 1 is a perfect fit and 0 is no better than the mean.`;
    return `${opening} its estimate of ${name} is off by ${format("MAE")} on average.${fit}`;
  }
  const totals = countActualStates(matrix.counts);
  const majority = totals.indexOf(findMax(totals.slice(0, matrix.states.length)));
  const ranking = measures.AUC == null ? "" : ` AUC is ${format("AUC")}, where 1 is a perfect ranking and 0.5 is chance.`;
  return (
    `${opening} it predicts ${name} correctly for ${format("Accuracy")}. Always predicting ` +
    `“${formatState(matrix.states[majority])}” would be correct for ${formatPercent(totals[majority] / sum(totals))}.${ranking}`
  );
}

registerView("accuracy", renderAccuracyView, summarizePerTarget(summarizeAccuracy));
