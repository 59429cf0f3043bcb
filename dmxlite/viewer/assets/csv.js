// Copies and downloads a table's values.

// The patterns of dmxlite/io/formula_guard.py: a formula, or text that already looks guarded.
const FORMULA_PATTERN = /^(?:\s*[-=+@－＝＋＠].|[\t\r]\s*\S)|^'+(?:\s*[-=+@－＝＋＠]|[\t\r]\s*\S)/s;
const NUMBER_PATTERN = /^\s*[-+](?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?\s*$/i;

/** Format one field. An apostrophe keeps a spreadsheet from evaluating text as a formula. */
function formatField(value) {
  if (typeof value !== "string") return Number.isFinite(value) ? String(value) : "";
  const text = FORMULA_PATTERN.test(value) && !NUMBER_PATTERN.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const formatDelimited = (records, delimiter) =>
  records.map((record) => `${record.map(formatField).join(delimiter)}\r\n`).join("");

/** The BOM makes Excel read the file as UTF-8. */
function downloadCsv(fileName, records) {
  const blob = new Blob(["\ufeff", formatDelimited(records, ",")], { type: "text/csv" });
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Return whether it succeeded. navigator.clipboard is unavailable over HTTP and in a sandboxed frame. */
function copyRecords(records) {
  const writeClipboard = (event) => {
    event.clipboardData.setData("text/plain", formatDelimited(records, "\t"));
    event.preventDefault();
  };
  document.addEventListener("copy", writeClipboard);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", writeClipboard);
  return isCopied;
}
