// A series, its forecast, and the prediction intervals.

const BANDS = [
  ["95% band", 1.96],
  ["80% band", 1.2816],
];
const MAX_OVERLAID_SERIES = 10;

/** The difference that a series' printed values must resolve: its smallest forecast standard deviation. */
const computeSeriesSpread = (series) => findMin(series.deviation.filter((deviation) => deviation > 0));

/** Numeric keys with unequal gaps, such as yyyymm, are labels of equally spaced time slices. */
function buildTimeAxis({ time, dated, times, future }, steps) {
  const keys = [...times, ...future.slice(0, steps)];
  const axis = { title: time, showgrid: false };
  if (dated) return { ...axis, type: "date" };
  const step = keys[1] - keys[0];
  if (keys.every((key, index) => !index || Math.abs(key - keys[index - 1] - step) <= 1e-6 * step))
    return { ...axis, type: "linear", tickformat: ".15~r", hoverformat: ".15~r" };
  return { ...axis, type: "category", categoryorder: "array", categoryarray: keys, nticks: 8 };
}

function createForecastTable({ time, times, future }, target, selectedSeries, steps) {
  const rows = selectedSeries.flatMap((series) => {
    const [spread, pastStart] = [computeSeriesSpread(series), times.length - series.past.length];
    const buildRow = (key, figures) => ({ name: series.name, spread, key, ...figures });
    return [
      ...range(steps).map((step) => buildRow(future[step], { mean: series.mean[step], deviation: series.deviation[step] })),
      ...times.map((key, index) => buildRow(key, { actual: series.history[index], past: series.past[index - pastStart] })),
    ];
  });
  const defineColumn = (title, getValue) => defineValueColumn(title, target, getValue, (row) => row.spread);
  const defineBoundColumn = (title, width) =>
    defineColumn(title, ({ mean, deviation }) => (mean == null || deviation == null ? null : mean + width * deviation));
  const columns = [
    ...(selectedSeries.some((series) => series.name) ? [defineTextColumn("Series", (row) => row.name)] : []),
    defineTextColumn(time, (row) => String(row.key)),
    defineColumn("Forecast", (row) => row.mean),
    defineNumberColumn("Standard deviation", (row) => row.deviation),
    ...BANDS.flatMap(([name, width]) => [defineBoundColumn(`${name}, lower`, -width), defineBoundColumn(`${name}, upper`, width)]),
    defineColumn("Actual", (row) => row.actual),
    defineColumn("Historic model's forecast", (row) => row.past),
  ];
  return createDataTable({ noun: "time slice", columns, rows });
}

/** `isSingleSeries` adds the prediction intervals and the historic models' backtest. */
function buildSeriesTraces({ times, future }, target, series, steps, color, isSingleSeries) {
  const spread = computeSeriesSpread(series);
  const format = (value) => formatValue(target, value, spread);
  const [x, mean] = [future.slice(0, steps), series.mean.slice(0, steps)];
  const validSteps = range(steps).filter((index) => mean[index] !== null && series.deviation[index] !== null);
  const computeBandEdge = (width) => validSteps.map((index) => mean[index] + width * series.deviation[index]);
  const [lastTime, lastValue, group] = [
    times.at(-1),
    series.history.at(-1),
    { legendgroup: isSingleSeries ? "" : color, mode: "lines" },
  ];
  const buildBand = ([name, width], index) => ({
    ...group,
    x: [lastTime, ...validSteps.map((step) => x[step]), ...validSteps.map((step) => x[step]).reverse()],
    y: [lastValue, ...computeBandEdge(width), ...computeBandEdge(-width).reverse()],
    name,
    fill: "toself",
    fillcolor: color + (index ? "30" : "22"),
    line: { width: 0 },
    hoverinfo: "skip",
    legendrank: 1001,
  });
  const getTraceName = (name) => (isSingleSeries ? name : escapePlotlyText(formatState(series.name)));
  const formatTooltip = (value, index) => {
    const halfWidth = BANDS[0][1] * series.deviation[index];
    return `${getTraceName("Forecast")}: ${format(value)} (95%: ${format(value - halfWidth)} to ${format(value + halfWidth)})`;
  };
  const buildLine = (
    name,
    xs,
    y,
    dash,
    hovertext = y.map((value) => `${getTraceName(name)}: ${format(value)}`),
  ) => ({
    ...group,
    x: xs,
    y,
    name: getTraceName(name),
    line: { color: color, width: 2, dash },
    hovertext,
    hoverinfo: "text+x",
  });
  const start = series.history.findIndex((value) => value !== null);
  const past = buildLine("Historic model's forecast", times.slice(-series.past.length), series.past, "dot");
  return [
    ...(isSingleSeries ? BANDS.map(buildBand) : []),
    buildLine("History", times.slice(start), series.history.slice(start), "solid"),
    {
      ...buildLine("", [lastTime, x[0]], [lastValue, mean[0]], "4px,3px"),
      hoverinfo: "skip",
      showlegend: false,
    },
    {
      ...buildLine("Forecast", x, mean, "4px,3px", mean.map(formatTooltip)),
      mode: "lines+markers",
      marker: { size: 5 },
      showlegend: isSingleSeries,
    },
    ...(isSingleSeries && series.past.some((value) => value !== null)
      ? [{ ...past, line: { ...past.line, color: getColor(1) } }]
      : []),
  ].map((trace) => ({ ...trace, y: trace.y.map((value) => toAxisValue(target, value)) }));
}

function renderForecastView(data) {
  return renderPerTarget(data.targets, (target, targetPicker) => {
    const card = createFigureCard("Forecast");
    const [plot, equations] = [createChart(), createElement("details.card.scroll")];
    const choices = target.series.map((series) => [formatState(series.name), [series]]);
    if (choices.length > 1) {
      const overlaidSeries = target.series.slice(0, MAX_OVERLAID_SERIES);
      choices.push([
        overlaidSeries.length < choices.length
          ? `The first ${overlaidSeries.length} together`
          : "All together",
        overlaidSeries,
      ]);
    }
    const viewState = { choice: 0, steps: Math.min(12, data.future.length) };
    const createSetter = (name) => (value) => {
      viewState[name] = value;
      const selectedSeries = choices[viewState.choice][1];
      const xaxis = buildTimeAxis(data, viewState.steps);
      const now = xaxis.type === "category" ? data.times.length - 1 : data.times.at(-1);
      const hasSeriesKey = choices.length > 1 || selectedSeries[0].name;
      card.setHeading(hasSeriesKey ? `${target.name}: ${choices[viewState.choice][0]}` : target.name);
      card.show(plot, () => createForecastTable(data, target.name, selectedSeries, viewState.steps));
      plot.draw(
        selectedSeries.flatMap((series, index) =>
          buildSeriesTraces(
            data,
            target.name,
            series,
            viewState.steps,
            getColor(index),
            selectedSeries.length === 1,
          ),
        ),
        {
          xaxis,
          yaxis: createAxis(target.name),
          hovermode: "x unified",
          shapes: [
            {
              type: "line",
              x0: now,
              x1: now,
              yref: "paper",
              y0: 0,
              y1: 1,
              line: { color: "var(--missing)", width: 1 },
            },
          ],
        },
      );
      const lines = selectedSeries.flatMap((series) =>
        series.equations.map(([heading, text]) => [
          createElement("h3", selectedSeries.length > 1 && `${series.name}: `, heading),
          createElement("code", text),
        ]),
      );
      replaceContent(equations, createElement("summary", "Equations"), lines);
    };
    createSetter("choice")(0);
    const seriesPicker =
      choices.length > 1 &&
      createDropdown(
        "Series",
        choices.map(([name]) => name),
        createSetter("choice"),
      );
    const steps = createSlider("Steps ahead", 1, data.future.length, viewState.steps, createSetter("steps"));
    return [
      createToolbar(targetPicker, seriesPicker, steps, createHint("Drag to zoom; double-click to zoom out.")),
      card,
      equations,
    ];
  });
}

function summarizeForecast({ name, series }, { future }) {
  return series.slice(0, 1).flatMap((item) => {
    const [mean, halfWidth] = [item.mean[0], BANDS[0][1] * item.deviation[0]];
    if (mean === null) return [];
    const format = (value) => formatValue(name, value, computeSeriesSpread(item));
    const actuals = item.history.slice(-item.past.length);
    const errors = item.past.flatMap((value, index) =>
      value === null || actuals[index] == null ? [] : Math.abs(value - actuals[index]),
    );
    const scope = series.length > 1 ? ` for ${formatState(item.name)}, the first of ${series.length} series,` : "";
    const interval = halfWidth ? ` (95% prediction interval: ${format(mean - halfWidth)} to ${format(mean + halfWidth)})` : "";
    const backtest = errors.length
      ? ` In a backtest of ${formatCount(errors.length, "step")}, it was off by ${formatDifference(name, sum(errors) / errors.length, 3)} on average.`
      : "";
    return `The forecast of ${name}${scope} at ${future[0]} is ${format(mean)}${interval}.${backtest}`;
  });
}

registerView("forecast", renderForecastView, summarizePerTarget(summarizeForecast));
