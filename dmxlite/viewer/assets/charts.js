// Charts, drawn by plotly.js, which is decompressed on first use.

let plotlyLoaded;

function loadPlotly() {
  plotlyLoaded ??= decompressElement("plotly").then((source) =>
    document.head.append(createElement("script", source)),
  );
  return plotlyLoaded;
}

/** Plotly reads tags, entities, %{templates} and $TeX$ in any label. Escape them. */
const escapePlotlyText = (text) =>
  String(text).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
const createAxis = (attribute, title = attribute) => ({ title, type: isDate(attribute) ? "date" : "linear" });
const getThemeColor = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Copy a figure's `value`, replacing each "var(--name)" under a color key by the current theme's color. */
function resolveThemeColors(value, key = "") {
  if (Array.isArray(value)) return value.map((item) => resolveThemeColors(item, key));
  if (value?.constructor === Object)
    return Object.fromEntries(
      Object.entries(value).map(([name, item]) => [name, resolveThemeColors(item, name)]),
    );
  const isColor = typeof value === "string" && key.includes("color");
  return isColor ? value.replace(/var\(--(\w+)\)/, (_, name) => getThemeColor(name)) : value;
}

matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const chart of document.querySelectorAll(".chart")) chart.redraw();
});

function buildChartLayout({ xaxis, yaxis, ...rest }) {
  const line = getThemeColor("line");
  const buildAxis = ({ title, ...overrides } = {}) => ({
    gridcolor: line,
    linecolor: line,
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 4,
    exponentformat: "B",
    minexponent: 6,
    title: { text: escapePlotlyText(title ?? ""), standoff: 10 },
    ...overrides,
  });
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: getThemeColor("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 10, r: 14, t: 10, b: 10 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { bgcolor: getThemeColor("card"), bordercolor: line, font: { color: getThemeColor("text") } },
    xaxis: buildAxis(xaxis),
    yaxis: buildAxis(yaxis),
    ...rest,
  };
}

/** Plotly cannot scale an axis whose values differ only by rounding, so such an axis gets a padded range. */
function widenFlatAxes(layout, traces) {
  for (const name of ["x", "y"]) {
    const values = traces.flatMap((trace) => trace[name] ?? []).filter(Number.isFinite);
    const [low, high] = [findMin(values), findMax(values)];
    if (!values.length || high - low > 1e-12 * Math.abs(high)) continue;
    const padding = layout[`${name}axis`].type === "date" ? MS_PER_DAY : Math.abs(high) / 10 || 1;
    layout[`${name}axis`].range = [low - padding, high + padding];
  }
  return layout;
}

/**
 * Create a chart that fills its container. `element.draw(traces, layout)` draws or redraws it.
 * A color given as "var(--name)" follows the theme. Put the chart in a `createFigureCard`, with its table.
 */
function createChart() {
  const canvas = createElement("div");
  const element = createElement("div.chart", { role: "img", "aria-label": "Chart" }, canvas);
  let figure;
  element.redraw = async () => {
    element.setAttribute("aria-busy", "true");
    await loadPlotly();
    const { clientWidth: width, clientHeight: height } = element;
    // Printing does not wait for a redraw, so CSS scales the chart as it was drawn on screen.
    if (figure && width && height && !(isPrinting() && canvas.firstChild)) {
      canvas.style.setProperty("--print-zoom", Math.min(1, PRINT_WIDTH / width));
      const [traces, options] = resolveThemeColors(figure);
      const layout = widenFlatAxes({ ...buildChartLayout(options), width, height }, traces);
      await Plotly.react(canvas, traces, layout, { displayModeBar: false, showTips: false });
    }
    element.removeAttribute("aria-busy");
  };
  new ResizeObserver(element.redraw).observe(element);
  element.draw = (traces, layout) => {
    figure = [traces, layout];
    const axisTitles = [layout.yaxis?.title, layout.xaxis?.title].filter(Boolean);
    element.setAttribute("aria-label", `Chart: ${axisTitles.join(" by ")}`);
    element.redraw();
    return element;
  };
  return element;
}

/** Actual against estimated values of the target `name`, in bins of cases. */
function createFitCard(title, name, fit) {
  if (!fit) return createCard(title, createEmptyState("There are too few cases to show the fit."));
  const [x, y] = [fit.estimate, fit.actual].map((values) => values.map((value) => toAxisValue(name, value)));
  const bounds = [findMin([...x, ...y]), findMax([...x, ...y])];
  const deviations = fit.deviation.map((value) => (isDate(name) ? value * MS_PER_DAY : value));
  const getDeviation = (bin) => fit.deviation[bin];
  const columns = [
    defineNumberColumn("Cases", (bin) => fit.cases[bin]),
    defineValueColumn("Mean estimate", name, (bin) => fit.estimate[bin], getDeviation),
    defineValueColumn("Actual mean", name, (bin) => fit.actual[bin], getDeviation),
    defineNumberColumn("Standard deviation", getDeviation, (value) => formatDifference(name, value)),
  ];
  const rows = range(x.length);
  const formatTooltip = (bin) =>
    columns.map((column) => `${column.title}: ${column.render(column.getValue(bin), bin)}`).join("<br>");
  const perfect = {
    x: bounds,
    y: bounds,
    mode: "lines",
    name: "Perfect fit",
    hoverinfo: "skip",
    line: { color: "var(--missing)", dash: "dash", width: 1.5 },
  };
  const bins = {
    x,
    y,
    error_y: { array: deviations, color: `${getColor(0)}55`, thickness: 2, width: 0 },
    mode: "markers",
    name: "Mean of a bin of cases ± 1 sd",
    marker: { color: getColor(0), size: 9 },
    hovertext: rows.map(formatTooltip),
    hoverinfo: "text",
  };
  const chart = createChart().draw([bins, perfect], {
    xaxis: createAxis(name, `Estimated ${name}`),
    yaxis: createAxis(name, `Actual ${name}`),
  });
  return createFigureCard(title).show(chart, () => createDataTable({ noun: "bin", columns, rows }));
}
