// Returns the accessibility and layout faults of the open tab. The argument holds the options of axe.run.
const [axeOptions, done] = arguments;
const panel = document.querySelector("main:not([hidden])");
const elements = [...document.querySelectorAll("header *"), panel, ...panel.querySelectorAll("*")].filter(
  (element) => element instanceof HTMLElement && element.checkVisibility() && !element.closest(".chart"),
);
const faults = [];
const report = (fault, element) => faults.push(`${fault}: ${element.outerHTML.slice(0, 120)}`);

if (document.documentElement.scrollWidth > innerWidth) report("wider than the window", panel);
for (const element of elements) {
  const style = getComputedStyle(element);
  const hidesText =
    element.textContent &&
    !element.matches("select, .extent") &&
    ((style.overflowX !== "visible" && element.scrollWidth > element.clientWidth + 2) ||
      (style.overflowY !== "visible" && element.scrollHeight > element.clientHeight + 2));
  // A tree node's full caption is in the details beside the tree.
  if (hidesText && !element.dataset.overflow && !element.closest(".node")) report("no scroll cue", element);
  // Without a tabindex other than 0, the keyboard follows document order. Arrow keys reach the other tabs.
  const isControl = element.matches("button, select, input, summary") && element.role !== "tab";
  if (element.tabIndex > 0 || (isControl && element.tabIndex)) report("not in tab order", element);
}
if (!axeOptions) done(faults);
else
  axe.run({ include: ["header", panel], exclude: [".chart > div", "tbody tr:nth-child(n + 4)"] }, axeOptions).then(
    ({ violations }) => {
      for (const { id, impact, nodes } of violations)
        if (impact === "serious" || impact === "critical") faults.push(`${id}: ${nodes[0].html.slice(0, 120)}`);
      done(faults);
    },
    (error) => done([String(error)]),
  );
