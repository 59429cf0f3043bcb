// A decision tree from left to right, with the selected node's details beside it.

const NODE = { width: 184, height: 62, across: 218, down: 69, margin: 16 };
/** With more expanded nodes than this, only those near the viewport get elements. */
const MAX_RENDERED_NODES = 300;

/** Gives each visible node its depth and row. A parent lies midway between its first and last child. */
function layOutTree(root) {
  const visible = [];
  let rows = 0;
  (function positionSubtree(node) {
    visible.push(node);
    const children = node.open ? node.children : [];
    children.forEach(positionSubtree);
    node.y = children.length ? (children[0].y + children.at(-1).y) / 2 : NODE.margin + NODE.down * rows++;
    node.x = NODE.margin + NODE.across * node.depth;
  })(root);
  const width = findMax(visible.map((node) => node.x)) + NODE.width + 2 * NODE.margin;
  return { visible, width, height: NODE.down * rows + 2 * NODE.margin };
}

/** Expands the root, then the largest nodes while the tree fits. Returns the number of visible levels. */
function expandToFit(nodes, columns, rows) {
  let [usedRows, levels] = [1, 1];
  for (const node of nodes) node.open = false;
  for (const node of nodes.filter((item) => item.children.length).sort((a, b) => b.cases - a.cases)) {
    const fits = node.depth + 2 <= columns && usedRows + node.children.length - 1 <= rows;
    node.open = !node.depth || (nodes[node.parent].open && fits);
    if (node.open)
      [usedRows, levels] = [usedRows + node.children.length - 1, Math.max(levels, node.depth + 2)];
  }
  return levels;
}

function renderTree(tree, targetPicker) {
  const { nodes } = tree;
  const [root] = nodes;
  const colors = getStateColors(tree.states);
  for (const node of nodes) {
    Object.assign(node, { children: [], depth: node === root ? 0 : nodes[node.parent].depth + 1 });
    nodes[node.parent]?.children.push(node);
  }
  const means = root.formula ? nodes.map((node) => node.formula.mean) : [];
  const [lowest, highest] = [findMin(means), findMax(means)];
  const sheet = createElement("div.sheet");
  const frame = createElement(
    "div.tree.grow.scroll",
    { onscroll: renderVisibleNodes, onfocusin: renderVisibleNodes },
    createElement("div.extent", sheet),
  );
  const [selection, card] = [bindSelection("Node"), createFigureCard("Tree", targetPicker)];
  const details = createElement("aside.card.scroll");
  let [layout, selectedNode, zoom, shadedState] = [null, root, innerWidth < 700 ? 0.75 : 1, null];
  let matchingNodes = new Set();
  if (tree.states.length === 2) shadedState = root.states[0][1] < root.states[1][1] ? 0 : 1;

  /** Return the node's [label, bar, shade intensity, color]. */
  function summarizeNode(node) {
    if (node.formula) {
      const position = (node.formula.mean - lowest) / (highest - lowest || 1);
      return [
        `mean ${formatValue(tree.name, node.formula.mean, getTypicalError(node))}`,
        createMeter(position),
        position,
        getColor(0),
      ];
    }
    const [state, cases] =
      shadedState === null
        ? getTopState(node)
        : (node.states.find(([index]) => index === shadedState) ?? [shadedState, null]);
    const bar = createStackedBar(node.states.map(([index, count]) => [count / node.cases, colors[index]]));
    const share = cases / (node.cases || 1);
    const label = truncateText(formatState(tree.states[state] ?? null), 14);
    return [`${label}: ${cases === null ? "rare" : formatPercent(share, 0)}`, bar, share, colors[state]];
  }

  function createNodeElement(node) {
    const [figure, bar, depth, color] = summarizeNode(node);
    const style = {
      left: `${node.x}px`,
      top: `${node.y}px`,
      "--tint": color,
      "--depth": toCssPercent(0.3 * depth),
    };
    const toggle = () => {
      node.open = !node.open;
      update(node);
    };
    const expanderProperties = {
      type: "button",
      onclick: toggle,
      "aria-expanded": String(Boolean(node.open)),
      "aria-label": `Children of ${node.caption}`,
    };
    const attribute = node.caption.slice(0, node.prefixLength);
    const condition = abbreviateEdges(node.caption.slice(node.prefixLength));
    const face = createElement(
      "button.face",
      { type: "button", title: node.caption, onclick: () => selectNode(node), ondblclick: toggle },
      attribute && createElement("small", truncateText(attribute, 28)),
      createElement("b", truncateText(condition, 26)),
      createElement(
        "span.figures",
        createElement("span", formatNumber(node.cases)),
        createElement("span", figure),
      ),
      bar,
    );
    const expander = node.children.length
      ? createElement("button.fold", expanderProperties, node.open ? "−" : "+")
      : node.splits > 0 && createElement("span.fold", { title: "Its children are left out" }, "…");
    const box = createElement("div.node", { style }, face, expander);
    box.classList.toggle("chosen", node === selectedNode);
    box.classList.toggle("match", matchingNodes.has(node));
    return box;
  }

  function createBranchPath(node) {
    const parent = nodes[node.parent];
    const [x, y, end] = [parent.x + NODE.width, parent.y + NODE.height / 2, node.y + NODE.height / 2];
    const middle = (x + node.x) / 2;
    const d = `M${x} ${y}C${middle} ${y} ${middle} ${end} ${node.x} ${end}`;
    return createSvgElement("path", { d, "stroke-width": 1.2 + (9 * node.cases) / root.cases });
  }

  /** Elements are in preorder and include the focused node's neighbours, so Tab visits every node. */
  function renderVisibleNodes(event) {
    const { visible } = layout;
    const margin = visible.length > MAX_RENDERED_NODES && event?.type !== "beforeprint" ? 300 : Infinity;
    const [top, bottom] = [frame.scrollTop / zoom - margin, (frame.scrollTop + innerHeight) / zoom + margin];
    const focusedIndex = visible.findIndex((node) => node.box?.contains(document.activeElement));
    const isRendered = (node, index) =>
      (node.y > top && node.y < bottom) ||
      [0, visible.length - 1, focusedIndex - 1, focusedIndex, focusedIndex + 1].includes(index);
    const crosses = (node, parent = nodes[node.parent]) =>
      parent && Math.max(node.y, parent.y) > top && Math.min(node.y, parent.y) < bottom;
    const boxes = new Set(visible.filter(isRendered).map((node) => (node.box ??= createNodeElement(node))));
    for (const item of [...sheet.children]) if (!boxes.has(item)) item.remove();
    let previous = createSvgElement("svg", {}, visible.filter((node) => crosses(node)).map(createBranchPath));
    sheet.prepend(previous);
    for (const box of boxes) {
      if (box.parentNode !== sheet) previous.after(box);
      previous = box;
    }
  }

  /** `anchor` keeps its screen position; without one, the root is centred. */
  function update(anchor) {
    const before = anchor && anchor.y * zoom - frame.scrollTop;
    const hadFocus = anchor?.box?.contains(document.activeElement);
    layout = layOutTree(root);
    for (const node of nodes) node.box = null;
    updateElement(
      sheet.parentNode,
      {
        style: {
          width: `${layout.width * zoom}px`,
          height: `${layout.height * zoom}px`,
          "--print-zoom": Math.min(1, PRINT_WIDTH / (layout.width * zoom)),
        },
      },
      [],
    );
    sheet.style.transform = `scale(${zoom})`;
    frame.scrollTop = anchor
      ? anchor.y * zoom - before
      : (root.y + NODE.height / 2) * zoom - frame.clientHeight / 2;
    renderVisibleNodes();
    if (hadFocus) anchor.box?.lastChild.focus({ preventScroll: true });
  }

  function selectNode(node) {
    selectedNode.box?.classList.remove("chosen");
    node.box?.classList.add("chosen");
    selectedNode = node;
    if (node !== root || selection.get()) selection.set(node.id);
    replaceContent(details, createNodeDetails(tree, node, colors));
  }

  /** Expand the ancestors of `node`, select it, and centre it in the frame. */
  function revealNode(node) {
    for (let ancestor = nodes[node.parent]; ancestor; ancestor = nodes[ancestor.parent]) ancestor.open = true;
    selectNode(node);
    update();
    frame.scrollTo(
      (node.x + NODE.width / 2) * zoom - frame.clientWidth / 2,
      (node.y + NODE.height / 2) * zoom - frame.clientHeight / 2,
    );
    renderVisibleNodes();
  }

  function revealNextMatch() {
    const matches = [...matchingNodes];
    const index = (matches.indexOf(selectedNode) + 1) % matches.length;
    status.textContent = `${index + 1} of ${formatCount(matches.length, "match")}`;
    revealNode(matches[index]);
  }

  function findNodes(query) {
    const matches = createMatcher(query);
    matchingNodes = new Set(query ? nodes.filter((node) => node.id === query || matches(node.caption)) : []);
    nextButton.hidden = matchingNodes.size < 2;
    if (matchingNodes.size) return revealNextMatch();
    const size = nodes.length > 1 ? formatCount(nodes.length, "node") : "No input was worth a split.";
    status.textContent = query ? `No node matches “${query}”.` : size;
    update(selectedNode);
  }

  function openLeaf(leaf) {
    card.showChart();
    revealNode(leaf);
    leaf.box.firstChild.focus({ preventScroll: true });
  }

  function openLevels(levels) {
    for (const node of nodes) node.open = node.depth < levels - 1;
    update();
  }

  const zoomBy = (factor) => () => {
    const [halfWidth, halfHeight] = [frame.clientWidth / 2, frame.clientHeight / 2];
    const [x, y] = [(frame.scrollLeft + halfWidth) / zoom, (frame.scrollTop + halfHeight) / zoom];
    zoom = clamp(zoom * factor, 0.3, 1.6);
    update();
    frame.scrollTo(x * zoom - halfWidth, y * zoom - halfHeight);
  };
  const shadeBy = (index) => {
    shadedState = index ? index - 1 : null;
    update(selectedNode);
  };
  const levelCount = findMax(nodes.map((node) => node.depth)) + 1;
  const levels = expandToFit(
    nodes,
    Math.floor((0.76 * innerWidth - 90) / NODE.across),
    Math.floor((innerHeight - 210) / NODE.down),
  );
  const status = createElement("p.hint", { role: "status" });
  const nextButton = createButton("Next match", revealNextMatch);
  const storedNode = nodes.find((node) => node.id === selection.get());
  const stateNames = ["Most probable state", ...tree.states.map(formatState)];
  const toolbar = createToolbar(
    !root.formula && createDropdown("Shade by", stateNames, shadeBy, shadedState === null ? 0 : shadedState + 1),
    levelCount > 1 && createSlider("Levels", 1, levelCount, levels, openLevels),
    createElement(
      "span.buttons",
      createButton("−", zoomBy(0.8), "Zoom out"),
      createButton("+", zoomBy(1.25), "Zoom in"),
    ),
    createSearchBox("Find a condition or an ID", findNodes),
    nextButton,
    status,
  );
  update();
  addEventListener("beforeprint", renderVisibleNodes);
  findNodes("");
  selectNode(root);
  // By then the frame is on the page, and has a height.
  queueMicrotask(() => (storedNode ? revealNode(storedNode) : update()));
  const diagram = createElement("div.slot", toolbar, createElement("div.split.grow", frame, details));
  return card.show(diagram, () => createLeafTable(tree, openLeaf));
}

function renderTreeView({ targets }) {
  return renderPerTarget(targets, renderTree);
}

registerView("tree", renderTreeView, summarizePerTarget(summarizeTree));
