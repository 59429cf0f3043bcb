// Dropdowns, sliders, cards and bars shared by the views.

const createField = (label, ...controls) =>
  createElement("label.field", createElement("span", label), controls);
const createToolbar = (...controls) => createElement("div.toolbar", controls);
const createEmptyState = (text) => createElement("p.empty", text);
const createHint = (...text) => createElement("p.hint", text);
const createCard = (title, ...body) =>
  createElement("section.card", title && createElement("h2", title), body);
const createButton = (label, onclick, title) =>
  createElement("button", { type: "button", onclick, title, "aria-label": title }, label);
const createSwatch = (background) => createElement("i.swatch", { style: { background } });

// Each control below stores its value in the URL's fragment under its label. If it finds a value there when
// it is created, it calls its handler in a microtask, by which time the view is complete.

/** Calls `onSelect` with the index of the selected name. */
function createDropdown(label, names, onSelect, selectedIndex = 0) {
  const selection = bindSelection(label);
  function onchange() {
    selection.set(names[select.selectedIndex]);
    onSelect(select.selectedIndex);
  }
  const options = names.map((name) => createElement("option", name));
  const select = createElement("select", { "aria-label": label, onchange }, options);
  const storedIndex = names[selectedIndex] === selection.get() ? -1 : names.indexOf(selection.get());
  select.selectedIndex = storedIndex < 0 ? selectedIndex : storedIndex;
  if (storedIndex >= 0) queueMicrotask(() => onSelect(storedIndex));
  return createField(label, select);
}

/** Calls `onInput` with the text of an input element that has `properties`. */
function createInput(label, properties, onInput) {
  const selection = bindSelection(label);
  const input = createElement("input", { ...properties, "aria-label": label });
  input.addEventListener("input", () => {
    selection.set(input.value);
    onInput(input.value);
  });
  if (selection.get() !== null) {
    input.value = selection.get();
    queueMicrotask(() => onInput(input.value));
  }
  return input;
}

function createSlider(label, min, max, value, onChange) {
  const output = createElement("output", value);
  const onInput = (text) => onChange(Number((output.textContent = text)));
  return createField(label, createInput(label, { type: "range", min, max, value }, onInput), output);
}

const createSearchBox = (placeholder, onChange) =>
  createInput(placeholder, { type: "search", placeholder }, (text) => onChange(text.trim()));

/** Calls `onChange` with the number, or with -Infinity if the box is empty. */
function createMinimumInput(label, step, onChange) {
  const onInput = (text) => onChange(text === "" ? -Infinity : Number(text));
  return createField(label, createInput(label, { type: "number", step }, onInput));
}

/** A view of one target at a time. `draw(target, picker)` puts the picker, if any, in its toolbar. */
function renderPerTarget(targets, draw) {
  const [view, names] = [createElement("div.view"), targets.map((target) => target.name)];
  function showTarget(index) {
    const onSelect = (selectedIndex) => showTarget(selectedIndex).querySelector("select").focus();
    const control =
      names.length > 1
        ? createDropdown("Target", names, onSelect, index)
        : names[index] && createField("Target", createElement("b", names[index]));
    return replaceContent(view, draw(targets[index], control || null));
  }
  if (!targets.length) return replaceContent(view, createEmptyState("The model has no target."));
  return showTarget(Math.max(names.indexOf(bindSelection("Target").get()), 0));
}

/** A row of statistics, each [label, text]. */
const createTiles = (figures) =>
  createElement(
    "div.tiles",
    figures.map(([label, text]) =>
      createElement("div.tile", createElement("span", label), createElement("b", text)),
    ),
  );

function createMeter(share, background = "var(--accent)") {
  return createElement(
    "span.meter",
    createElement("i", { style: { width: toCssPercent(clamp(share || 0, 0, 1)), background } }),
  );
}

/** A stacked bar of segments, each [share, color, tooltip]. */
function createStackedBar(parts) {
  const createSegment = ([share, background, title]) =>
    createElement("i", { title, style: { width: toCssPercent(share), background } });
  return createElement("span.stack", parts.filter(([share]) => share > 0).map(createSegment));
}
