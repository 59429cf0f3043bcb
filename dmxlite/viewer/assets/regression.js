// A regression formula with its fit, and the effects of a network's inputs.

/** Centred, as SSAS prints it: the constant is the estimate for a case at every mean. */
function createFormula(name, { rounded: { centre, terms, bounds } }) {
  const formatExact = (value) => formatNumber(value, MAX_DIGITS, "min2");
  const formatAddend = (value) => `${value < 0 ? "−" : "+"} ${formatExact(Math.abs(value))}`;
  const formatCentering = (entry) =>
    isDate(entry.name) ? `− ${formatDate(entry.mean, true)}` : formatAddend(-entry.mean);
  const createTerm = (entry) => [
    " ",
    createElement(
      "span",
      `${formatAddend(entry.coefficient)} × `,
      createElement("span", "(", createElement("var", entry.name), ` ${formatCentering(entry)})`),
    ),
  ];
  const formatTarget = (value) => (isDate(name) ? formatDate(value, true) : formatExact(value));
  const clipping = bounds.length
    ? [" ", createElement("span", `clipped to [${bounds.map(formatTarget).join(", ")}]`)]
    : [];
  return createElement(
    "p.formula",
    createElement("span", createElement("var", name), ` = ${formatTarget(centre)}`),
    terms.map(createTerm),
    clipping,
  );
}

const computeRSquared = (formula) => 1 - formula.residual_variance / formula.variance;

function createRegressorTable(terms) {
  if (!terms.length) return createEmptyState("No input improves on the mean.");
  const computeEffect = (term) => term.coefficient * Math.sqrt(term.variance);
  const rows = terms.toSorted((a, b) => Math.abs(computeEffect(b)) - Math.abs(computeEffect(a)));
  const formatMean = (mean, term) => formatValue(term.name, mean, Math.sqrt(term.variance));
  const columns = [
    defineTextColumn("Regressor", (term) => term.name),
    defineNumberColumn("Coefficient", (term) => term.coefficient, (value) => formatNumber(value, 5)),
    {
      ...defineNumberColumn("Mean", (term) => term.mean, formatMean),
      getExportValue: (term) => toExportValue(term.name, term.mean),
    },
    defineBarColumn("Effect of +1 sd", computeEffect, formatSigned, Math.abs(computeEffect(rows[0]))),
  ];
  return createDataTable({ noun: "regressor", columns, rows });
}

function renderRegressionView({ targets }) {
  return renderPerTarget(targets, ({ name, formula, fit }, targetPicker) => {
    const deviation = Math.sqrt(formula.variance);
    const figures = [
      ["R²", formula.variance ? computeRSquared(formula).toFixed(3) : "–"],
      ["Typical error", formatDifference(name, Math.sqrt(formula.residual_variance))],
      ["Mean", formatValue(name, formula.mean, deviation)],
      ["Standard deviation", formatDifference(name, deviation)],
    ];
    return [
      targets.length > 1 && createToolbar(targetPicker),
      createCard(null, createFormula(name, formula)),
      createTiles(figures),
      createElement(
        "div.halves",
        createFitCard("Fit to the training cases", name, fit),
        createCard("Regressors", createRegressorTable(formula.terms)),
      ),
    ];
  });
}

function summarizeRegression({ name, formula }) {
  if (!formula.terms.length) return `No input improves on the mean of ${name}.`;
  return (
    `A formula of ${formatCount(formula.terms.length, "regressor")} explains ` +
    `${formatPercent(computeRSquared(formula))} of the variance of ${name} in the training cases.`
  );
}

function renderNetworkView({ targets }) {
  return renderPerTarget(targets, ({ name, hidden, outcomes, settings, changes }, targetPicker) => {
    const body = createElement("section.card.panel");
    const names = outcomes?.map(getStateLabel);
    const labels = outcomes?.map(formatState);
    function formatSetting([attribute, state, zScore]) {
      if (!zScore) return getStateLabel(state);
      const values = settings.filter(([other, , score]) => score && other === attribute).map(([, value]) => value);
      const text = formatValue(attribute, state, findMax(values) - findMin(values));
      return `${zScore > 0 ? "high" : "low"} (${text})`;
    }
    let [first, second] = [0, Math.min(1, names?.length - 1)];
    function renderChart() {
      const rows = settings
        .map((setting, index) => [
          setting[0],
          formatSetting(setting),
          names ? changes[index][first] - changes[index][second] : -changes[index][0],
        ])
        .filter(([, , score]) => score);
      const sides = names ? [names[first], names[second]] : [`lower ${name}`, `higher ${name}`];
      replaceContent(
        body,
        rows.length
          ? createTornadoTable(rows, sides, "Change", (change) => formatNumber(change, 3))
          : createEmptyState("No input makes a difference here."),
      );
    }
    renderChart();
    return [
      createToolbar(
        targetPicker,
        names && createDropdown("Outcome", labels, (index) => renderChart((first = index)), first),
        names && createDropdown("against", labels, (index) => renderChart((second = index)), second),
      ),
      body,
      createHint(
        `A bar is the change in ${names ? "log odds" : name} when one input takes that value and all others stay at their mean. `,
        "High and low are one standard deviation from the mean, or the end of the training range. ",
        hidden ? `The network has ${formatCount(hidden, "hidden node")}.` : "",
      ),
    ];
  });
}

registerView("regression", renderRegressionView, summarizePerTarget(summarizeRegression));
registerView("network", renderNetworkView);
