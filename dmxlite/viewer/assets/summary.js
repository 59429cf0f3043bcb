// The Summary tab: a few sentences, which the other views build from their own figures.

const MAX_LISTED_NAMES = 5;
/** A summary describes this many of a tab's targets. */
const MAX_SUMMARIZED_TARGETS = 3;

function formatNames(names) {
  const omittedCount = names.length - MAX_LISTED_NAMES;
  return formatList(omittedCount > 0 ? [...names.slice(0, MAX_LISTED_NAMES), `${omittedCount} more`] : names);
}

/** Return a summarizer that calls `summarize(target)` for the first of a tab's targets. */
function summarizePerTarget(summarize) {
  return (data) => data.targets.slice(0, MAX_SUMMARIZED_TARGETS).flatMap((target) => summarize(target, data));
}

function renderSummaryView({ targets, isForecast }) {
  function createFindings(tab) {
    const sentences = views.get(tab.view).summarize(tab.data);
    const link = createButton(`Open ${tab.title}`, () => selectTab(tab.title));
    const paragraphs = sentences.map((sentence) => createElement("p", sentence));
    return sentences.length > 0 && createElement("div.finding", createElement("div", paragraphs), link);
  }
  const collectFindings = (predicate) => model.tabs.filter(predicate).map(createFindings).filter(Boolean);
  const purpose = targets.length
    ? `${isForecast ? "forecasts" : "predicts"} ${formatNames(targets)}`
    : "describes its cases, and predicts no column";
  const scope = model.filter ? ` that satisfy ${model.filter}` : "";
  const accuracy = collectFindings((tab) => tab.view === "accuracy");
  const findings = collectFindings((tab) => tab.view !== "accuracy");
  const untested = "The page has no holdout to measure on, so the accuracy on new cases is unknown.";
  return createElement(
    "div.summary",
    createCard(
      "What it does",
      createElement("p", `${model.name} ${purpose}. It was trained on ${formatCount(model.cases, "case")}${scope}.`),
    ),
    targets.length > 0 &&
      !isForecast &&
      createCard("How well it predicts", accuracy.length ? accuracy : createElement("p", untested)),
    findings.length > 0 && createCard("What matters most", findings),
  );
}

registerView("summary", renderSummaryView);
