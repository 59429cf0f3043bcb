// A shaded matrix with its figures as text, for classification counts and transition probabilities.

/** `getCell(row, column)` returns {content, color, intensity}, with `intensity` from 0 to 1. */
function createMatrix({ rowTitle, columnTitle, rowNames, columnNames, getCell }) {
  function createCell(row, column) {
    const { content, color, intensity } = getCell(row, column);
    // Above this opacity, the text has too little contrast.
    const style = { "--tint": color, "--depth": toCssPercent(0.55 * intensity) };
    return createElement("td", { style }, content);
  }
  const createHeading = (name, scope) => createElement("th", { scope }, name);
  const createRow = (name, row) =>
    createElement("tr", createHeading(name, "row"), columnNames.map((_, column) => createCell(row, column)));
  const head = createElement(
    "tr",
    createElement("th.axis", `${rowTitle} ↓`, createElement("br"), `${columnTitle} →`),
    columnNames.map((name) => createHeading(name, "col")),
  );
  const table = createElement(
    columnNames.length > 4 ? "table.matrix.dense" : "table.matrix",
    { style: { "--print-zoom": Math.min(1, 8 / columnNames.length) } },
    createElement("thead", head),
    createElement("tbody", rowNames.map(createRow)),
  );
  return createElement("div.scroll", table);
}
