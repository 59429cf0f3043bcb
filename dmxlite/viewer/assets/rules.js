// Association rules and itemsets.

/** Return the rank of each index below `size` under the comparator `compare`. */
function computeRanks(size, compare) {
  const ranks = new Uint32Array(size);
  range(size)
    .sort(compare)
    .forEach((index, rank) => (ranks[index] = rank));
  return ranks;
}

/** Return the functions that label, rank and search itemsets. */
function indexItemsets({ items, offsets, members }) {
  const getSize = (set) => offsets[set + 1] - offsets[set];
  const getItems = (set) => members.slice(offsets[set], offsets[set + 1]);
  const rankItems = () => computeRanks(items.length, (a, b) => COLLATOR.compare(items[a], items[b]));
  const createChip = (item) => createElement("span.chip", formatState(items[item]));
  return {
    getSize,
    rankItems,
    createChip,
    getLabel: (set) => getItems(set).map((item) => getStateLabel(items[item])).join(", "),
    // The invisible separator keeps items apart in a selection that is copied.
    createChips: (set) =>
      getItems(set).map((item, index) => [index > 0 && createElement("span.separator", ", "), createChip(item)]),
    rankSets() {
      const itemRanks = rankItems();
      return computeRanks(offsets.length - 1, (a, b) => {
        for (let index = 0; index < Math.min(getSize(a), getSize(b)); index++) {
          const difference = itemRanks[members[offsets[a] + index]] - itemRanks[members[offsets[b] + index]];
          if (difference) return difference;
        }
        return getSize(a) - getSize(b);
      });
    },
    containsAny(set, itemMask) {
      for (let index = offsets[set]; index < offsets[set + 1]; index++)
        if (itemMask[members[index]]) return true;
      return false;
    },
  };
}

/** Return an input per [label, step, getValue(row)]. A change calls `onChange` with a predicate of rows. */
function createThresholdInputs(thresholds, onChange) {
  const minimums = thresholds.map(() => -Infinity);
  const passesAll = (row) => thresholds.every(([, , getValue], index) => getValue(row) >= minimums[index]);
  return thresholds.map(([label, step], index) =>
    createMinimumInput(label, step, (minimum) => {
      minimums[index] = minimum;
      onChange(passesAll);
    }),
  );
}

function renderRulesView(data) {
  const { items, itemShares, left, right, probability, importance, support } = data;
  if (!left.length)
    return createEmptyState("The model has no rule. Try a lower MINIMUM_PROBABILITY or MINIMUM_SUPPORT.");
  const sets = indexItemsets(data);
  const lookUpRanks = (codes, ranks) => codes.map((code) => ranks[code]);
  const getLift = (row) => probability[row] / itemShares[right[row]];
  const columns = [
    {
      ...defineTextColumn("If", (row) => sets.getLabel(left[row]), (_, row) => sets.createChips(left[row])),
      computeSortKeys: () => lookUpRanks(left, sets.rankSets()),
    },
    {
      ...defineTextColumn(
        "Then",
        (row) => getStateLabel(items[right[row]]),
        (_, row) => sets.createChip(right[row]),
      ),
      computeSortKeys: () => lookUpRanks(right, sets.rankItems()),
    },
    defineBarColumn("Probability", (row) => probability[row], formatPercent, 1),
    defineBarColumn(
      "Importance",
      (row) => importance[row],
      (value) => value.toFixed(3),
      findMax(importance.map(Math.abs)),
    ),
    defineNumberColumn("Lift", getLift, (lift) => lift.toFixed(2)),
    defineNumberColumn("Cases", (row) => support[row]),
  ];
  let [side, passesThresholds] = ["either side", () => true];
  const sides = [side, "If", "Then"];
  function createPredicate(query) {
    const masks = matchItems(query, items);
    return (row) =>
      masks.every(
        (mask) => (side !== "Then" && sets.containsAny(left[row], mask)) || (side !== "If" && mask[right[row]]),
      );
  }
  const thresholds = [
    // Rounding removes the error of the multiplication, as in 100 * 0.29.
    ["Probability % ≥", 5, (row) => Math.round(1e10 * probability[row]) / 1e8],
    ["Importance ≥", 0.1, (row) => importance[row]],
    ["Lift ≥", 0.5, getLift],
    ["Cases ≥", 1, (row) => support[row]],
  ];
  const controls = [
    createDropdown("in", sides, (index) => {
      side = sides[index];
      table.setFilter(passesThresholds);
    }),
    createThresholdInputs(thresholds, (predicate) => table.setFilter((passesThresholds = predicate))),
  ];
  const table = createDataTable({
    noun: "rule",
    columns,
    rows: range(left.length),
    sortColumn: columns[3],
    controls,
    searchLabel: "Items, between commas",
    createPredicate,
  });
  return [
    createElement("section.card.panel", table),
    createHint(
      "Probability: the share of the cases with If that also have Then. Lift: that share over the share of ",
      "Then in all cases. Importance: log10 of that share over the share of Then in the cases without If.",
    ),
  ];
}

function summarizeRules(data) {
  const { items, itemShares, left, right, probability, importance } = data;
  if (!left.length) return ["No rule reaches the minimum support and probability."];
  const row = importance.indexOf(findMax(importance));
  return [
    `It has ${formatCount(left.length, "rule")}. The most important: of the cases with ` +
      `${abbreviateEdges(indexItemsets(data).getLabel(left[row]))}, ${formatPercent(probability[row])} also have ` +
      `${formatState(items[right[row]])}, against ${formatPercent(itemShares[right[row]])} of all cases.`,
  ];
}

function renderItemsetsView(data) {
  const { items, support, cases } = data;
  if (!support.length) return createEmptyState("The model has no itemset. Try a lower MINIMUM_SUPPORT.");
  const sets = indexItemsets(data);
  const columns = [
    {
      ...defineTextColumn("Itemset", sets.getLabel, (_, set) => sets.createChips(set)),
      computeSortKeys: sets.rankSets,
    },
    defineNumberColumn("Size", sets.getSize),
    defineNumberColumn("Cases", (set) => support[set]),
    defineBarColumn(
      "Share of cases",
      (set) => support[set] / cases,
      (share) => formatPercent(share, 2),
      findMax(support) / cases,
    ),
  ];
  function createPredicate(query) {
    const masks = matchItems(query, items);
    return (set) => masks.every((mask) => sets.containsAny(set, mask));
  }
  const thresholds = [
    ["Size ≥", 1, sets.getSize],
    ["Cases ≥", 1, (set) => support[set]],
  ];
  const table = createDataTable({
    noun: "itemset",
    columns,
    rows: range(support.length),
    sortColumn: columns[2],
    controls: createThresholdInputs(thresholds, (predicate) => table.setFilter(predicate)),
    searchLabel: "Items, between commas",
    createPredicate,
  });
  return createElement("section.card.panel", table);
}

registerView("rules", renderRulesView, summarizeRules);
registerView("itemsets", renderItemsetsView);
