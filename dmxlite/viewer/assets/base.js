// DOM and color utilities. The scripts are concatenated: this one first, then the others in name order.
// Text reaches the page only as text nodes and attribute values, never as markup.

/** The model's metadata and tabs, set after decompression. */
let model;

/** The {render, summarize} of each view, by the name that a tab gives. */
const views = new Map();

/** `render(data)` returns a tab's elements. `summarize(data)` returns its sentences for the Summary tab. */
function registerView(name, render, summarize = () => []) {
  views.set(name, { render, summarize });
}

function updateElement(node, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style")
      for (const [key, styleValue] of Object.entries(value)) node.style.setProperty(key, styleValue);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  return node;
}

/** createElement("div.card.wide", {title: "…"}, child, [children]); the properties are optional. */
function createElement(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return updateElement(node, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

function createSvgElement(tag, properties = {}, ...children) {
  return updateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

function replaceContent(parent, ...children) {
  parent.replaceChildren();
  return updateElement(parent, {}, children);
}

/** The width in pixels to which a wide figure is scaled on paper. */
const PRINT_WIDTH = 640;
const isPrinting = () => matchMedia("print").matches;

const range = (length) => Array.from({ length: length }, (_, index) => index);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const findMax = (values) => values.reduce((max, value) => Math.max(max, value), -Infinity);
const findMin = (values) => values.reduce((min, value) => Math.min(min, value), Infinity);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

const PALETTE = [
  "#4169e1",
  "#f2994a",
  "#27ae8f",
  "#e0567a",
  "#8e6bd8",
  "#e3bd2d",
  "#3fb6dc",
  "#9c6b4e",
  "#86b93f",
  "#d381c9",
];
const getColor = (index) => PALETTE[index] ?? `hsl(${(index * 137.5) % 360} 50% ${45 + (index % 3) * 10}%)`;

/** Return a color per state. Missing is grey and uses no palette entry. */
function getStateColors(states) {
  let paletteIndex = 0;
  return states.map((state) => (state === null ? "var(--missing)" : getColor(paletteIndex++)));
}

/** Decode the base64-encoded, gzipped text of the element `id`. */
function decompressElement(id) {
  const binary = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text();
}
