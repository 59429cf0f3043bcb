// The heading and the tabs. A tab is drawn when it is first opened.

/** The {button, panel} of each tab. */
let tabElements;

function openTab(title) {
  const selectedIndex = Math.max(model.tabs.findIndex((tab) => tab.title === title), 0);
  tabElements.forEach(({ button, panel }, index) => {
    const isSelected = index === selectedIndex;
    updateElement(button, { "aria-selected": String(isSelected), tabindex: isSelected ? 0 : -1 }, []);
    panel.hidden = !isSelected;
  });
  const [tab, { button, panel }] = [model.tabs[selectedIndex], tabElements[selectedIndex]];
  activeTabTitle = tab.title;
  if (!panel.firstChild)
    replaceContent(
      panel,
      views.get(tab.view).render(tab.data),
      tab.omissions && createElement("p.omissions", `This tab leaves out ${tab.omissions}.`),
    );
  return button;
}

function selectTab(title) {
  writeFragment("tab", title);
  openTab(title).focus();
}

function createTabElements({ title }, index, tabs) {
  function onkeydown({ key }) {
    const nextIndex = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[key];
    if (nextIndex !== undefined) selectTab(tabs.at(nextIndex).title);
  }
  const properties = { type: "button", role: "tab", onclick: () => selectTab(title), onkeydown };
  return {
    button: createElement("button", properties, title),
    panel: createElement("main", { role: "tabpanel", "aria-label": title, hidden: true }),
  };
}

function renderPage() {
  tabElements = model.tabs.map(createTabElements);
  const buttons = tabElements.map(({ button }) => button);
  const subtitle = [
    model.algorithm.replaceAll("_", " "),
    formatCount(model.cases, "case"),
    model.heldOut && `${formatNumber(model.heldOut)} held out`,
    model.filter && `filter: ${model.filter}`,
  ]
    .filter(Boolean)
    .join(" · ");
  const heading = createElement(
    "div.heading",
    createElement("h1", model.name),
    createElement("p", subtitle),
  );
  updateElement(document.body, {}, [
    createElement("header", heading, createElement("nav", { role: "tablist" }, buttons)),
    tabElements.map(({ panel }) => panel),
  ]);
  openTab(fragment.get("tab"));
}

addEventListener("DOMContentLoaded", async () => {
  model = JSON.parse(await decompressElement("model"));
  renderPage();
});
