// The profiles, characteristics and discrimination of groups of cases: classes or clusters.

/** Whether `states` are those of a nested table's key, for which only Existing is shown. */
const isItem = (states) => states.length === 2 && states[0] === null && states[1] === "Existing";

function createItemCells({ shares }) {
  const createCell = ([, share]) => [
    createStackedBar([[share, getColor(0), `Existing: ${formatPercent(share)}`]]),
    createElement("small", formatPercent(share, 0)),
  ];
  return [
    createElement("div.key", createElement("span", createSwatch(getColor(0)), "Existing")),
    shares.map(createCell),
  ];
}

function createStateCells({ states, shares }) {
  if (isItem(states)) return createItemCells({ shares });
  const colors = getStateColors(states);
  const createCell = (groupShares) => {
    const parts = groupShares.map((share, index) => [
      share,
      colors[index],
      `${formatState(states[index])}: ${formatPercent(share)}`,
    ]);
    const [top, rest] = [groupShares.indexOf(findMax(groupShares)), 1 - sum(groupShares)];
    return [
      createStackedBar([
        ...parts,
        [rest > 1e-4 ? rest : 0, "var(--line)", `Other states: ${formatPercent(rest)}`],
      ]),
      createElement(
        "small",
        groupShares[top] > 0 ? `${formatState(states[top])}: ${formatPercent(groupShares[top], 0)}` : "–",
      ),
    ];
  };
  const key = createElement(
    "div.key",
    states.map((state, index) =>
      createElement("span", createSwatch(colors[index]), formatState(state)),
    ),
  );
  return [key, shares.map(createCell)];
}

function createNumberCells({ name, means, deviations, present }) {
  const bounds = means.flatMap((mean, index) =>
    mean === null ? [] : [mean - deviations[index], mean + deviations[index]],
  );
  const [low, high] = [findMin(bounds), findMax(bounds)];
  const normalize = (value) => (high > low ? (value - low) / (high - low) : 0.5);
  const createCell = (mean, index) => {
    if (mean === null) return createElement("small", formatState(null));
    const [left, right] = [normalize(mean - deviations[index]), normalize(mean + deviations[index])];
    const title = `Mean ${formatValue(name, mean, deviations[index])}, standard deviation ${formatDifference(name, deviations[index])}, present in ${formatPercent(present[index])}`;
    const marks = [
      createElement("i", { style: { left: toCssPercent(left), width: toCssPercent(right - left) } }),
      createElement("b", { style: { left: toCssPercent(normalize(mean)) } }),
    ];
    return [
      createElement("span.spread", { title }, marks),
      createElement(
        "small",
        `${formatValue(name, mean, deviations[index])} ± ${formatDifference(name, deviations[index], 3)}`,
      ),
    ];
  };
  return [createElement("div.key", "mean ± standard deviation"), means.map(createCell)];
}

function createProfileGrid({ cases, groups, attributes }, openGroup) {
  const createSizeLabel = (count) =>
    createElement("small", `${formatNumber(count)} · ${formatPercent(count / cases, 0)}`);
  const createHeading = (group, index) =>
    createElement(
      "th",
      createButton(
        formatState(group.name),
        () => openGroup(index),
        `What is typical of ${formatState(group.name)}`,
      ),
      createSizeLabel(group.cases),
    );
  const createRow = (attribute) => {
    const [key, cells] = attribute.states ? createStateCells(attribute) : createNumberCells(attribute);
    return createElement(
      "tr",
      createElement("th", { scope: "row" }, attribute.name, key),
      cells.map((cell) => createElement("td", cell)),
    );
  };
  return createElement(
    "table.profiles",
    { style: { "--column-count": groups.length + 1 } },
    createElement(
      "thead",
      createElement(
        "tr",
        createElement("th", "Attribute"),
        createElement("th", "All cases", createSizeLabel(cases)),
        groups.map(createHeading),
      ),
    ),
    createElement("tbody", attributes.map(createRow)),
  );
}

/** Return a row per state or statistic. `values` has the population's figure, then each group's. */
function listProfileRows(attributes) {
  return attributes.flatMap(({ name, states, shares, means, deviations, present }) => {
    const formatShare = (share) => formatPercent(share);
    const buildRow = (label, values, format = formatShare) => ({ name, label, values, format });
    if (states)
      return states.map((state, index) => buildRow(getStateLabel(state), shares.map((row) => row[index])));
    return [
      { ...buildRow("mean", means, (mean, group) => formatValue(name, mean, deviations[group])), isMean: true },
      buildRow("standard deviation", deviations, (deviation) => formatDifference(name, deviation)),
      buildRow("share present", present),
    ];
  });
}

/** A table of the figures of the groups at `groupIndices`, beside those of all cases. */
function createProfileTable({ attributes, groups }, groupIndices) {
  const defineGroupColumn = (title, index) => ({
    ...defineNumberColumn(title, (row) => row.values[index], (value, row) => row.format(value, index)),
    getExportValue: (row) => (row.isMean ? toExportValue(row.name, row.values[index]) : row.values[index]),
  });
  const columns = [
    defineTextColumn("Attribute", (row) => row.name),
    defineTextColumn("Value", (row) => row.label),
    defineGroupColumn("All cases", 0),
    ...groupIndices.map((index) => defineGroupColumn(getStateLabel(groups[index].name), index + 1)),
  ];
  return createDataTable({ noun: "value", columns, rows: listProfileRows(attributes) });
}

/** One group's states by descending share, and its means, each beside the population's value. */
function createCharacteristicsTable(target, group) {
  const attributes = target.attributes.filter(({ means }) => means);
  const states = target.attributes
    .flatMap(({ name, states = [], shares }) =>
      states.map((state, index) => ({ name, states: [state], shares: shares.map((row) => [row[index]]) })),
    )
    .filter(({ shares }) => shares[group + 1][0] > 0)
    .sort((a, b) => b.shares[group + 1][0] - a.shares[group + 1][0]);
  return createProfileTable({ ...target, attributes: [...states, ...attributes] }, [group]);
}

function createProfileCard(target, openGroup) {
  const frame = createElement("div.scroll");
  function filterAttributes(query) {
    const matches = createMatcher(query);
    const attributes = target.attributes.filter(
      ({ name, states = [] }) => matches(name) || states.some((state) => matches(getStateLabel(state))),
    );
    const grid = attributes.length && createProfileGrid({ ...target, attributes }, openGroup);
    return replaceContent(frame, grid || createNoMatchState("attribute or state", query));
  }
  const chart = createElement(
    "div.slot",
    createToolbar(
      createSearchBox("Filter attributes and states", filterAttributes),
      createHint("The most telling attributes come first."),
    ),
    filterAttributes(""),
  );
  const createTable = () => createProfileTable(target, range(target.groups.length));
  return createFigureCard("Profiles").show(chart, createTable);
}

function renderProfilesView({ targets }) {
  return renderPerTarget(targets, (target, targetPicker) => {
    if (!target.attributes.length)
      return [createToolbar(targetPicker), createEmptyState("No input tells anything about this target.")];
    const [card, characteristics] = [createProfileCard(target, openGroup), createElement("section.card.panel")];
    function showGroup(index) {
      [card.hidden, characteristics.hidden] = [index >= 0, index < 0];
      replaceContent(characteristics, index >= 0 && createCharacteristicsTable(target, index));
    }
    function openGroup(index) {
      const select = groupPicker.querySelector("select");
      select.selectedIndex = index + 1;
      select.dispatchEvent(new Event("change"));
      select.focus();
    }
    const names = ["All side by side", ...target.groups.map((group) => formatState(group.name))];
    const groupPicker = createDropdown("Show", names, (index) => showGroup(index - 1));
    showGroup(-1);
    return [createToolbar(targetPicker, groupPicker), card, characteristics];
  });
}

/** Describe the largest groups by the state or the mean that differs most from all cases, in z-score. */
function summarizeProfiles({ name: target, cases, groups, attributes }) {
  function findTopFeature(index) {
    const features = attributes.flatMap(({ name, states, shares, means, deviations }) => {
      if (states)
        return states.map((state, column) => {
          const [share, overall] = [shares[index][column], shares[0][column]];
          const text = `${formatPercent(share, 0)} have ${name} = ${formatState(state)}, against ${formatPercent(overall, 0)}`;
          return [(share - overall) / Math.sqrt(Math.max(overall * (1 - overall), 0.05)), text];
        });
      const [mean, overall] = [index, 0].map((group) => formatValue(name, means[group], deviations[0]));
      const zScore = Math.abs((means[index] ?? means[0]) - means[0]) / (deviations[0] || 1);
      return [[zScore, `${name} averages ${mean}, against ${overall}`]];
    });
    return features.reduce((best, feature) => (feature[0] > best[0] ? feature : best), [0.1, null])[1];
  }
  const largest = range(groups.length).sort((a, b) => groups[b].cases - groups[a].cases);
  return largest.slice(0, 3).map((index) => {
    const label = `${target ? `${target} = ` : ""}${formatState(groups[index].name)}`;
    const [share, feature] = [formatPercent(groups[index].cases / cases, 0), findTopFeature(index + 1)];
    return `${label} covers ${share} of the cases.${feature ? ` In it, ${feature} overall.` : ""}`;
  });
}

function renderDifferencesView({ targets }) {
  return renderPerTarget(targets, ({ groups, pairs }, targetPicker) => {
    const names = groups.map((group) => formatState(group.name));
    const [body, against, footer] = [
      createElement("section.card.panel"),
      createElement("span"),
      createHint(),
    ];
    function compare(first, second) {
      const sign = `${first},${second}` in pairs ? 1 : -1;
      const { rows, total } = pairs[sign > 0 ? `${first},${second}` : `${second},${first}`];
      const scored = rows
        .map(([attribute, value, score]) => [attribute, getStateLabel(value), sign * score])
        .filter((row) => row[2]);
      const sides = [names[first], names[second] ?? "All others"];
      replaceContent(
        body,
        scored.length
          ? createTornadoTable(scored, sides, "Score", (score) => score.toFixed(1))
          : createEmptyState("Nothing tells these apart."),
      );
      replaceContent(
        footer,
        "A score is the evidence that a value's share differs, with the strongest at 100.",
        total > rows.length && ` These are the strongest ${rows.length} of ${formatCount(total, "value")}.`,
      );
    }
    function selectGroup(first) {
      const others = range(names.length).filter(
        (index) => `${first},${index}` in pairs || `${index},${first}` in pairs,
      );
      const choices = names.length === 2 ? others : ["", ...others];
      replaceContent(
        against,
        createDropdown(
          "against",
          choices.map((index) => names[index] ?? "All others"),
          (index) => compare(first, choices[index]),
        ),
      );
      compare(first, choices[0]);
    }
    selectGroup(0);
    return [
      createToolbar(targetPicker, createDropdown("Compare", names, selectGroup), against),
      body,
      footer,
    ];
  });
}

registerView("profiles", renderProfilesView, ({ targets }) => targets.slice(0, 1).flatMap(summarizeProfiles));
registerView("differences", renderDifferencesView);
