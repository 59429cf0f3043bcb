// The table component: sorting, filtering, paging, copying and CSV download, for up to 500,000 rows.

const PAGE_ROW_COUNT = 100;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/** `getValue(row)` is sorted, filtered and exported. `render(value, row)` returns the cell's content. */
const defineTextColumn = (title, getValue, render = (text) => abbreviateEdges(text ?? "")) => ({
  title,
  getValue,
  render,
});

const defineNumberColumn = (title, getValue, render = (value) => formatNumber(value)) => ({
  title,
  getValue,
  render,
  isNumeric: true,
});

/** Values of the continuous `attribute`, which may be dates. `getSpread(row)` sets the precision. */
const defineValueColumn = (title, attribute, getValue, getSpread = () => undefined) => ({
  ...defineNumberColumn(title, getValue, (value, row) => formatValue(attribute, value, getSpread(row))),
  getExportValue: (row) => toExportValue(attribute, getValue(row)),
});

/** Numbers with a bar that is full at `maxMagnitude`. */
const defineBarColumn = (title, getValue, format, maxMagnitude) =>
  defineNumberColumn(title, getValue, (value) => [
    format(value),
    createMeter(Math.abs(value) / maxMagnitude, getColor(value < 0 ? 1 : 0)),
  ]);

/** Return `rows` in the order of `column`. A column may supply numeric keys by `computeSortKeys()`. */
function sortRows(rows, column, isDescending) {
  const keys = column.computeSortKeys?.() ?? rows.map(column.getValue);
  const compare =
    column.isNumeric || column.computeSortKeys ? (a, b) => a - b : (a, b) => COLLATOR.compare(a, b);
  const sign = isDescending ? -1 : 1;
  return range(rows.length)
    .sort((a, b) => (keys[a] == null) - (keys[b] == null) || sign * compare(keys[a], keys[b]))
    .map((index) => rows[index]);
}

/**
 * Create a table of `rows`, each of which is a `noun`. Exports hold all filtered rows, with all digits.
 *
 * sortColumn: sorts the rows at first, descending.
 * controls: further elements for the toolbar. They can call `element.setFilter(predicate)`.
 * createPredicate(query): replaces the default search, which matches the text columns.
 */
function createDataTable({ noun, columns, rows, sortColumn, controls, searchLabel, createPredicate }) {
  let [sortedRows, filteredRows, pageIndex, isDescending] = [rows, rows, 0, true];
  let [query, predicate] = ["", () => true];
  const fileName = `${model.name} - ${activeTabTitle} - ${pluralize(noun)}.csv`;
  const getTag = (name, column) => (column.isNumeric ? `${name}.number` : name);

  function createTextPredicate() {
    const [matches, textColumns] = [createMatcher(query), columns.filter((column) => !column.isNumeric)];
    return (row) => matches(textColumns.map((column) => column.getValue(row)).join(" "));
  }

  function showPage(index) {
    const pageCount = Math.max(Math.ceil(filteredRows.length / PAGE_ROW_COUNT), 1);
    pageIndex = clamp(index, 0, pageCount - 1);
    const start = pageIndex * PAGE_ROW_COUNT;
    const pageRows = filteredRows.slice(start, start + PAGE_ROW_COUNT);
    const createCell = (column, row) =>
      createElement(getTag("td", column), [column.render(column.getValue(row), row)]);
    const createRow = (row) => createElement("tr", columns.map((column) => createCell(column, row)));
    replaceContent(body, pageRows.map(createRow));
    replaceContent(emptyState, rows.length > 0 && !pageRows.length && createNoMatchState(noun, query));
    replaceContent(
      status,
      pageCount > 1 && `${formatNumber(start + 1)}–${formatNumber(start + pageRows.length)} of `,
      formatCount(filteredRows.length, noun),
      filteredRows.length < rows.length && `, filtered from ${formatNumber(rows.length)}`,
    );
    frame.scrollTop = 0;
    pager.hidden = pageCount === 1;
    // A button with the disabled attribute would lose the focus.
    pager.firstChild.setAttribute("aria-disabled", pageIndex === 0);
    pager.lastChild.setAttribute("aria-disabled", pageIndex === pageCount - 1);
  }

  function applyFilters() {
    const matches = query ? (createPredicate ?? createTextPredicate)(query) : () => true;
    filteredRows = sortedRows.filter((row) => predicate(row) && matches(row));
    showPage(0);
  }

  function sortBy(column, descending) {
    [sortColumn, isDescending] = [column, descending];
    sortedRows = sortRows(rows, column, descending);
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[columns.indexOf(column)].setAttribute("aria-sort", descending ? "descending" : "ascending");
    applyFilters();
  }

  const buildRecords = () => [
    columns.map((column) => column.title),
    ...filteredRows.map((row) => columns.map((column) => (column.getExportValue ?? column.getValue)(row))),
  ];
  function copyRows() {
    const isCopied = copyRecords(buildRecords());
    status.textContent = isCopied ? `Copied ${formatCount(filteredRows.length, noun)}` : "Copying is blocked";
  }

  const headings = columns.map((column) => {
    const toggleSort = () => sortBy(column, column === sortColumn ? !isDescending : Boolean(column.isNumeric));
    const button = createButton(abbreviateEdges(column.title), toggleSort);
    return createElement(getTag("th", column), { scope: "col" }, button);
  });
  const [body, emptyState] = [createElement("tbody"), createElement("div")];
  const status = createElement("p.hint", { role: "status" });
  const head = createElement("thead", createElement("tr", headings));
  const frame = createElement("div.scroll", createElement("table.sortable", head, body), emptyState);
  const pager = createElement(
    "span.buttons",
    createButton("Previous", () => showPage(pageIndex - 1)),
    createButton("Next", () => showPage(pageIndex + 1)),
  );
  const searchBox = createSearchBox(searchLabel ?? `Filter ${pluralize(noun)}`, (text) => {
    query = text;
    applyFilters();
  });
  const exportButtons = createElement(
    "span.buttons.exports",
    createButton("Copy", copyRows),
    createButton("Download CSV", () => downloadCsv(fileName, buildRecords())),
  );
  const element = createElement(
    "div.data-table",
    createToolbar(searchBox, controls, exportButtons),
    frame,
    createElement("div.toolbar.pager", status, pager),
  );
  element.setFilter = (newPredicate) => {
    predicate = newPredicate;
    applyFilters();
  };
  if (sortColumn) sortBy(sortColumn, true);
  else applyFilters();
  return element;
}

/** A table with a bar to the left for a positive score and to the right for a negative one. */
function createTornadoTable(rows, sides, scoreTitle, formatScore) {
  const maxMagnitude = findMax(rows.map(([, , score]) => Math.abs(score))) || 1;
  const getSide = (score) => Number(score < 0);
  function renderScore(magnitude, [, , score]) {
    const width = toCssPercent(magnitude / maxMagnitude / 2);
    const style = { width, background: getColor(getSide(score)), [score < 0 ? "left" : "right"]: "50%" };
    return [formatScore(magnitude), createElement("span.diverging", createElement("i", { style }))];
  }
  const columns = [
    defineTextColumn("Attribute", ([attribute]) => attribute),
    defineTextColumn("Value", ([, value]) => value),
    defineTextColumn(
      "Favours",
      ([, , score]) => sides[getSide(score)],
      (side, [, , score]) => [createSwatch(getColor(getSide(score))), abbreviateEdges(side)],
    ),
    defineNumberColumn(scoreTitle, ([, , score]) => Math.abs(score), renderScore),
  ];
  return createDataTable({ noun: "value", columns, rows, sortColumn: columns[3] });
}

/**
 * A card that switches between a chart and the table of its figures.
 * `card.show(chart, createTable)` sets both; `createTable()` is called when the table is displayed.
 */
function createFigureCard(title, ...controls) {
  const [selection, chartSlot, tableSlot] = [
    bindSelection(title),
    createElement("div.slot"),
    createElement("div.slot"),
  ];
  let createTable;
  function update() {
    const showsTable = selection.get() === "table";
    [chartSlot.hidden, tableSlot.hidden] = [showsTable, !showsTable];
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", showsTable === Boolean(index)));
    if (showsTable && !tableSlot.firstChild) tableSlot.append(createTable());
  }
  function setMode(mode) {
    selection.set(mode);
    update();
  }
  const buttons = [createButton("Chart", () => setMode("")), createButton("Table", () => setMode("table"))];
  const switcher = createElement("span.buttons.switcher", { role: "group", "aria-label": title }, buttons);
  const [heading, chartControls] = [createElement("h2", title), createElement("div.toolbar", controls)];
  const toolbar = createToolbar(heading, chartControls, switcher);
  const card = createElement("section.card.figure", toolbar, chartSlot, tableSlot);
  card.setHeading = (text) => replaceContent(heading, text);
  card.showChart = () => setMode("");
  card.show = (chart, createChartTable) => {
    createTable = createChartTable;
    if (chart !== chartSlot.firstChild) replaceContent(chartSlot, chart);
    replaceContent(tableSlot);
    update();
    return card;
  };
  return card;
}
