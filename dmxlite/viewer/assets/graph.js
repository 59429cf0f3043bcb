// A directed graph of labelled nodes, for dependencies and transitions.

const GRAPH_NODE_HEIGHT = 28;
let graphCount = 0;

/** Fruchterman-Reingold force-directed layout, scaled to the frame, followed by overlap removal. */
function layOutGraph(nodes, links, width, height) {
  const idealLength = Math.sqrt(1 / nodes.length);
  nodes.forEach((node, index) => {
    const radius = 0.5 * Math.sqrt((index + 0.5) / nodes.length);
    Object.assign(node, { x: radius * Math.cos(index * 2.4), y: radius * Math.sin(index * 2.4) });
  });
  for (let temperature = 0.1; temperature > 0.001; temperature *= 0.98) {
    for (const node of nodes) {
      [node.dx, node.dy] = [-2.5 * node.x, -2.5 * node.y];
      for (const other of nodes) {
        const [x, y] = [node.x - other.x, node.y - other.y];
        const repulsion = (idealLength * idealLength) / (x * x + y * y + 1e-6);
        node.dx += x * repulsion;
        node.dy += y * repulsion;
      }
    }
    for (const { from, to } of links) {
      const [x, y] = [to.x - from.x, to.y - from.y];
      const attraction = Math.sqrt(x * x + y * y) / idealLength / Math.sqrt(Math.min(from.degree, to.degree));
      [from.dx, from.dy, to.dx, to.dy] = [
        from.dx + x * attraction,
        from.dy + y * attraction,
        to.dx - x * attraction,
        to.dy - y * attraction,
      ];
    }
    for (const node of nodes) {
      const step = Math.min(1, temperature / (Math.hypot(node.dx, node.dy) || 1));
      node.x += node.dx * step;
      node.y += node.dy * step;
    }
  }
  const margin = findMax(nodes.map((node) => node.width)) / 2 + 16;
  for (const [axis, size, edge] of [
    ["x", width, margin],
    ["y", height, 44],
  ]) {
    const values = nodes.map((node) => node[axis]);
    const [low, high] = [findMin(values), findMax(values)];
    const span = Math.min(size - 2 * edge, (axis === "x" ? 330 : 190) * Math.sqrt(nodes.length));
    for (const node of nodes)
      node[axis] = size / 2 + span * (high > low ? (node[axis] - low) / (high - low) - 0.5 : 0);
  }
  for (let iteration = 0; iteration < 60; iteration++) {
    nodes.forEach((node, index) => {
      for (const other of nodes.slice(0, index)) {
        const overlapX = (node.width + other.width) / 2 + 26 - Math.abs(node.x - other.x);
        const overlapY = GRAPH_NODE_HEIGHT + 22 - Math.abs(node.y - other.y);
        if (overlapX <= 0 || overlapY <= 0) continue;
        const [axis, overlap] = overlapX < overlapY ? ["x", overlapX] : ["y", overlapY];
        const shift = (overlap / 2) * (node[axis] < other[axis] ? -1 : 1);
        node[axis] += shift;
        other[axis] -= shift;
      }
      node.x = clamp(node.x, node.width / 2 + 6, width - node.width / 2 - 6);
      node.y = clamp(node.y, GRAPH_NODE_HEIGHT + 8, height - GRAPH_NODE_HEIGHT);
    });
  }
}

/** Return a link's SVG path and label position. It is curved so that opposite links do not overlap. */
function computeLinkPath({ from, to, undirected }) {
  if (from === to) {
    const [x, y] = [from.x, from.y - GRAPH_NODE_HEIGHT / 2];
    return {
      d: `M${x - 10} ${y}C${x - 22} ${y - 28} ${x + 22} ${y - 28} ${x + 12} ${y - 6}`,
      x: x + 30,
      y: y - 14,
    };
  }
  const curvature = undirected ? 0 : 0.1;
  const controlPoint = {
    x: (from.x + to.x) / 2 - (to.y - from.y) * curvature,
    y: (from.y + to.y) / 2 + (to.x - from.x) * curvature,
  };
  const findBorderPoint = (node, gap) => {
    const [x, y] = [controlPoint.x - node.x, controlPoint.y - node.y];
    const fraction = Math.min(
      (node.width / 2 + gap) / Math.abs(x),
      (GRAPH_NODE_HEIGHT / 2 + gap) / Math.abs(y),
      1,
    );
    return { x: node.x + x * fraction, y: node.y + y * fraction };
  };
  const [start, end] = [findBorderPoint(from, 0), findBorderPoint(to, undirected ? 0 : 8)];
  const getMidpoint = (axis) => (start[axis] + 2 * controlPoint[axis] + end[axis]) / 4;
  return {
    d: `M${start.x} ${start.y}Q${controlPoint.x} ${controlPoint.y} ${end.x} ${end.y}`,
    x: getMidpoint("x"),
    y: getMidpoint("y"),
  };
}

/**
 * `element.draw(nodes, links)` takes nodes {name, strong, shade} and links {from, to, weight, label, tip, undirected}.
 * Shades and weights run from 0 to 1. A node without a link shows only if it has `always`.
 * A click on a node highlights its links, and a node can be dragged.
 */
function createGraph() {
  const element = createElement("div.graph.scroll");
  const markerId = `arrow-${graphCount++}`; // a marker in a hidden tab is not drawn
  const textMeasurer = document.createElement("canvas").getContext("2d");
  let [nodes, links, selectedNode] = [[], [], null];

  function highlight() {
    const incidentLinks = links.filter((link) => link.from === selectedNode || link.to === selectedNode);
    for (const link of links)
      link.group.classList.toggle("faded", Boolean(selectedNode) && !incidentLinks.includes(link));
    for (const node of nodes) {
      const isAdjacent =
        node === selectedNode || incidentLinks.some((link) => link.from === node || link.to === node);
      node.group.classList.toggle("faded", Boolean(selectedNode) && !isAdjacent);
      node.group.classList.toggle("chosen", node === selectedNode);
      node.group.setAttribute("aria-pressed", node === selectedNode);
    }
  }

  function updatePositions() {
    for (const node of nodes) node.group.setAttribute("transform", `translate(${node.x} ${node.y})`);
    for (const link of links) {
      const { d, x, y } = computeLinkPath(link);
      link.group.children[0].setAttribute("d", d);
      updateElement(link.group.children[1], { x, y }, []);
    }
  }

  function createNodeElement(node) {
    let dragged = false;
    const toggleSelection = () => {
      selectedNode = selectedNode === node ? null : node;
      highlight();
    };
    const handlers = {
      onpointerdown: (event) => {
        dragged = false;
        node.group.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => {
        if (!node.group.hasPointerCapture(event.pointerId) || !(event.movementX || event.movementY)) return;
        const frame = node.group.ownerSVGElement.getBoundingClientRect();
        [node.x, node.y, dragged] = [event.clientX - frame.x, event.clientY - frame.y, true];
        updatePositions();
      },
      onclick: () => dragged || toggleSelection(),
      onkeydown: (event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        toggleSelection();
      },
    };
    return createSvgElement(
      "g",
      {
        class: node.strong ? "pill strong" : "pill",
        tabindex: 0,
        role: "button",
        style: { "--depth": toCssPercent(0.1 + 0.4 * (node.shade ?? 0)) },
        ...handlers,
      },
      createSvgElement("rect", {
        x: -node.width / 2,
        y: -GRAPH_NODE_HEIGHT / 2,
        width: node.width,
        height: GRAPH_NODE_HEIGHT,
        rx: GRAPH_NODE_HEIGHT / 2,
      }),
      createSvgElement("text", {}, node.label),
      createSvgElement("title", {}, node.name),
    );
  }

  function render() {
    if (!element.offsetWidth || !nodes.length || (isPrinting() && element.firstChild)) return;
    textMeasurer.font = `600 12px ${getComputedStyle(element).fontFamily}`;
    const labels = truncateDistinct(nodes.map((node) => node.name), 30);
    for (const [index, node] of nodes.entries()) {
      node.label = labels[index];
      node.width = textMeasurer.measureText(node.label).width + 24;
      node.degree = links.filter((link) => link.from === node || link.to === node).length;
      node.group = createNodeElement(node);
    }
    for (const link of links) {
      const line = {
        "stroke-width": 1 + 4 * link.weight,
        opacity: 0.4 + 0.5 * link.weight,
        "marker-end": !link.undirected && `url(#${markerId})`,
      };
      link.group = createSvgElement(
        "g",
        { class: "link" },
        createSvgElement("path", line),
        createSvgElement("text", {}, link.label),
        createSvgElement("title", {}, link.tip),
      );
    }
    const width = Math.max(element.offsetWidth - 20, findMax(nodes.map((node) => node.width)) + 80);
    const height = Math.max(element.offsetHeight - 20, ((innerWidth < 700 ? 160 : 260) * sum(nodes.map((node) => node.width))) / width);
    layOutGraph(nodes, links, width, height);
    const readingOrder = nodes.toSorted((a, b) => a.y - b.y);
    const arrow = {
      id: markerId,
      markerUnits: "userSpaceOnUse",
      markerWidth: 12,
      markerHeight: 12,
      refX: 4,
      refY: 6,
      orient: "auto",
    };
    const head = createSvgElement("marker", arrow, createSvgElement("path", { d: "M0 0L12 6L0 12z" }));
    replaceContent(
      element,
      createSvgElement(
        "svg",
        { width, height, viewBox: `0 0 ${width} ${height}` },
        head,
        [...links, ...readingOrder].map((item) => item.group),
      ),
    );
    updatePositions();
    highlight();
  }

  new ResizeObserver(render).observe(element, { box: "border-box" });
  element.draw = (allNodes, visibleLinks) => {
    [links, selectedNode] = [visibleLinks, null];
    nodes = allNodes.filter(
      (node) => node.always || links.some((link) => link.from === node || link.to === node),
    );
    render();
    return element;
  };
  return element;
}
