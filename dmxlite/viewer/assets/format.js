// Formats numbers, dates, states and labels. Every view prints its figures through these functions.

const MS_PER_DAY = 864e5;
const UNIX_EPOCH_DAY = 25569; // content counts a date in days from 1899-12-30
const MAX_DIGITS = 15;

const getExponent = (value) => Math.floor(Math.log10(Math.abs(value)));

/** Format to `digits` significant digits, keeping every digit of the integer part. */
function formatNumber(value, digits = 4, useGrouping = "always") {
  if (!Number.isFinite(value)) return "–";
  if (!value) return "0";
  const exponent = getExponent(value);
  if (exponent >= MAX_DIGITS || exponent < -6) return Number(value.toPrecision(digits)).toExponential();
  const maximumFractionDigits = clamp(digits - 1 - exponent, 0, 20);
  return value.toLocaleString("en-US", { maximumFractionDigits, useGrouping });
}

/** Adds decimals where a share that is neither 0 nor 1 would round to 0% or 100%. */
function formatPercent(share, decimals = 1) {
  if (!Number.isFinite(share)) return "–";
  const distance = 100 * Math.min(share, 1 - share);
  while (distance > 1e-9 && distance <= 0.5 * 10 ** -decimals) {
    if (decimals >= 3) return share < 0.5 ? "<0.001%" : ">99.999%";
    decimals++;
  }
  return `${(100 * share).toFixed(decimals)}%`;
}

const formatSigned = (value, digits) => (value > 0 ? "+" : "") + formatNumber(value, digits);
const pluralize = (noun) => (noun === "leaf" ? "leaves" : noun.replace(/(ch)?$/, (end) => (end ? "ches" : "s")));
const formatCount = (count, noun) =>
  `${formatNumber(Math.round(count))} ${Math.round(count) === 1 ? noun : pluralize(noun)}`;
const formatList = (items) => new Intl.ListFormat("en-GB").format(items);
const toCssPercent = (share) => `${(100 * share).toFixed(2)}%`;

const isDate = (attribute) => model.dates.includes(attribute);

/** A value of a continuous attribute as a chart takes it. */
const toAxisValue = (attribute, value) =>
  isDate(attribute) && value != null ? (value - UNIX_EPOCH_DAY) * MS_PER_DAY : value;

/** Format the day number `days`. With `includesTime`, a time other than midnight is appended. */
function formatDate(days, includesTime) {
  const date = new Date(Math.round((days - UNIX_EPOCH_DAY) * MS_PER_DAY));
  if (Number.isNaN(+date)) return formatNumber(days);
  const [day, time] = date.toISOString().split(/[TZ]/);
  return includesTime && time !== "00:00:00.000" ? `${day} ${time.replace(".000", "")}` : day;
}

/**
 * Format a value of a continuous attribute, with enough digits to resolve a tenth of `spread`, such as its
 * standard deviation. Four digits take no thousands separator, since they may be a year.
 */
function formatValue(attribute, value, spread) {
  if (!Number.isFinite(value)) return "–";
  if (isDate(attribute)) return formatDate(value, spread < 5).split(".")[0];
  const digits = spread > 0 && value ? getExponent(value) - getExponent(spread) + 2 : 0;
  return formatNumber(value, clamp(digits, 4, 12), "min2");
}

/** A value of a continuous attribute for a table's export: the number, or the date and time. */
const toExportValue = (attribute, value) =>
  isDate(attribute) && value != null ? formatDate(value, true) : value;

/** A difference between values of a continuous attribute. */
const formatDifference = (attribute, value, digits) =>
  formatNumber(value, digits) + (isDate(attribute) ? " days" : "");

/** NULL and the empty string get labels that differ from a state spelled Missing. */
const getStateLabel = (state) => (state === null ? "(missing)" : state.trim() ? state : "(blank)");

/** Round the bucket edges in `text`. Exports keep all their digits. */
const abbreviateEdges = (text) => text.replace(/\d+\.\d+/g, (edge) => model.edges[edge] ?? edge);
const formatState = (state) => abbreviateEdges(getStateLabel(state));

/** Replace the middle of a long `text` by an ellipsis, since names often differ only at the end. */
function truncateText(text, maxLength) {
  const characters = [...text];
  if (characters.length <= maxLength) return text;
  const tailLength = Math.floor((maxLength - 1) / 2);
  return [...characters.slice(0, maxLength - 1 - tailLength), "…", ...characters.slice(-tailLength)].join("");
}

/** Truncate each of `texts`, except those that would then be equal to another. */
function truncateDistinct(texts, maxLength) {
  const groups = new Map();
  for (const text of texts) {
    const label = truncateText(text, maxLength);
    groups.set(label, (groups.get(label) ?? new Set()).add(text));
  }
  return texts.map((text) =>
    groups.get(truncateText(text, maxLength)).size > 1 ? text : truncateText(text, maxLength),
  );
}
