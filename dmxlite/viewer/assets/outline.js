// The content rowset of any model: its nodes as a tree, and all the columns of the selected one.

const BATCH_SIZE = 200;
const MAX_INITIAL_NODES = 18;

/** Appends `draw(item)` to `parent` for a batch of items, and a button that loads the next batch. */
function appendInBatches(parent, items, draw, wrap, start = 0) {
  const end = Math.min(start + BATCH_SIZE, items.length);
  updateElement(parent, {}, items.slice(start, end).map(draw));
  const appendNextBatch = () => {
    moreButton.remove();
    appendInBatches(parent, items, draw, wrap, end);
    parent.children[end].querySelector("button.name").focus();
  };
  const moreButton = wrap(
    updateElement(
      createButton(`Show more (${formatNumber(items.length - end)} left)`, appendNextBatch),
      { class: "more" },
      [],
    ),
  );
  return updateElement(parent, {}, [end < items.length && moreButton]);
}

function renderOutlineView({ columns, parents, lengths, offsets, distribution, nodeTypes, valueTypes }) {
  const children = parents.map(() => []);
  const selection = bindSelection("Node");
  const [roots, toggles] = [[], new Map()];
  parents.forEach((parent, node) => (children[parent] ?? roots).push(node));
  const getTypeName = (node) => nodeTypes[columns.NODE_TYPE[node]] ?? `type ${columns.NODE_TYPE[node]}`;
  function getLabel(node) {
    const text = columns.NODE_CAPTION[node] || columns.NODE_DESCRIPTION[node] || columns.ATTRIBUTE_NAME[node];
    const isTop =
      parents[parents[node]] === -1 &&
      columns.ATTRIBUTE_NAME[node] &&
      !text.includes(columns.ATTRIBUTE_NAME[node]);
    return isTop ? `${columns.ATTRIBUTE_NAME[node]}: ${text}` : text || getTypeName(node);
  }
  const [list, details] = [
    createElement("section.card.scroll.outline"),
    createElement("section.card.scroll.wide"),
  ];

  function createDistributionTable(node) {
    const {
      ATTRIBUTE_NAME: names,
      ATTRIBUTE_VALUE: values,
      SUPPORT,
      PROBABILITY,
      VARIANCE,
      VALUETYPE,
    } = distribution;
    const rows = range(offsets[node + 1] - offsets[node]).map((index) => offsets[node] + index);
    const defineStatisticColumn = (title, column) =>
      defineNumberColumn(title, (row) => column[row], (value) => formatNumber(value, 6));
    const tableColumns = [
      defineTextColumn("Attribute", (row) => names[row]),
      defineTextColumn("Value", (row) => values[row], (value) => (value === "" ? formatState(value) : value)),
      defineStatisticColumn("Support", SUPPORT),
      defineStatisticColumn("Probability", PROBABILITY),
      defineStatisticColumn("Variance", VARIANCE),
      defineTextColumn("Type", (row) => `${VALUETYPE[row]} ${valueTypes[VALUETYPE[row]] ?? ""}`),
    ];
    const table = createDataTable({ noun: "row", columns: tableColumns, rows });
    const truncationNote =
      rows.length < lengths[node] &&
      createHint(
        `The page holds the first ${formatNumber(rows.length)} of ${formatCount(lengths[node], "row")}.`,
      );
    return [createElement("h3", "NODE_DISTRIBUTION"), table, truncationNote];
  }

  function selectNode(node) {
    list.querySelector(".chosen")?.classList.remove("chosen");
    list.querySelector(`[data-node="${node}"]`)?.classList.add("chosen");
    const cells = Object.entries(columns).filter(
      ([, values]) => values[node] !== "" && values[node] !== null,
    );
    const text = (name, value) => (name === "NODE_TYPE" ? `${value} (${getTypeName(node)})` : String(value));
    const properties = createElement(
      "dl",
      cells.map(([name, values]) => [
        createElement("dt", name),
        createElement("dd", text(name, values[node])),
      ]),
    );
    replaceContent(
      details,
      createElement("h2", getLabel(node)),
      properties,
      lengths[node] > 0 && createDistributionTable(node),
    ).scrollTop = 0;
  }

  const createNodeList = (nodes) =>
    appendInBatches(createElement("ul"), nodes, createListItem, (moreButton) =>
      createElement("li", moreButton),
    );

  function createListItem(node) {
    const toggle = () => {
      const open = expander.getAttribute("aria-expanded") === "false";
      expander.setAttribute("aria-expanded", String(open));
      if (!open) return item.lastChild.remove();
      const omittedCount = columns.CHILDREN_CARDINALITY[node] - children[node].length;
      item.append(
        updateElement(createNodeList(children[node]), {}, [
          omittedCount > 0 &&
            createElement("li", createHint(`${formatCount(omittedCount, "node")} left out`)),
        ]),
      );
    };
    const expander = columns.CHILDREN_CARDINALITY[node]
      ? createElement("button.twist", {
          type: "button",
          "aria-expanded": "false",
          "aria-label": "Children",
          onclick: toggle,
        })
      : createElement("span.twist");
    function onclick() {
      selection.set(columns.NODE_UNIQUE_NAME[node]);
      selectNode(node);
    }
    const name = createElement(
      "button.name",
      { type: "button", onclick },
      getLabel(node),
    );
    const row = createElement(
      "div.row",
      { "data-node": node },
      expander,
      name,
      getLabel(node) !== getTypeName(node) && createElement("small", getTypeName(node)),
    );
    const item = createElement("li", row);
    toggles.set(node, toggle);
    return item;
  }

  function search(text) {
    const matchesLabel = createMatcher(text);
    const matches = (node) =>
      foldText(columns.NODE_UNIQUE_NAME[node]) === foldText(text) || matchesLabel(getLabel(node));
    const result = text ? range(parents.length).filter(matches) : roots;
    replaceContent(list, result.length ? createNodeList(result) : createNoMatchState("node", text));
    // Expand breadth first, up to MAX_INITIAL_NODES.
    for (let queue = text ? [] : [...roots], visibleCount = 0; queue.length;) {
      const node = queue.shift();
      if (
        !children[node].length ||
        (visibleCount && visibleCount + children[node].length > MAX_INITIAL_NODES)
      )
        continue;
      toggles.get(node)();
      visibleCount += children[node].length;
      queue.push(...children[node].slice(0, BATCH_SIZE));
    }
    if (result.length) selectNode(result[0]);
    else replaceContent(details);
  }

  function createNodeTable() {
    const tableColumns = Object.entries(columns).map(([name, values]) =>
      typeof values[0] === "number"
        ? defineNumberColumn(name, (node) => values[node])
        : defineTextColumn(name, (node) => values[node], (text) => truncateText(text ?? "", 80)),
    );
    return createDataTable({ noun: "node", columns: tableColumns, rows: range(parents.length) });
  }

  const toolbar = createToolbar(
    createSearchBox("Find a caption or a node ID", search),
    createHint(formatCount(parents.length, "node")),
  );
  search("");
  // After the search box has restored its text, which selects the first match.
  const storedNode = columns.NODE_UNIQUE_NAME.indexOf(selection.get());
  if (storedNode >= 0) queueMicrotask(() => selectNode(storedNode));
  const browser = createElement("div.slot", toolbar, createElement("div.split.grow", list, details));
  return createFigureCard("Nodes").show(browser, createNodeTable);
}

registerView("outline", renderOutlineView);
