
// The reader's choices, and the parts that the views are made of. Users' text reaches the page only through textContent.
// biome-ignore-all lint/correctness/noUnusedVariables: the scripts that follow use these
const data = JSON.parse(document.getElementById("data").textContent);
const { tokens, depths, layers } = data;

// Choices. The pointer previews one until a click or a key pins it.

const chosen = { token: tokens.length - 1, key: 0, layer: 0, head: 0, depth: layers.length, branch: 0, site: 0 };
const resting = { ...chosen };
const pinned = new Set();
const views = [];

/** Runs `draw` now, and whenever one of the named choices changes. */
function follow(names, draw) {
  views.push({ names, draw });
  draw();
}

function redraw(names) {
  for (const view of views) if (view.names.some((name) => names.includes(name))) view.draw();
}

/** `choice` has an index for some of the names. */
function choose(choice) {
  const changed = Object.keys(choice).filter((name) => chosen[name] !== choice[name]);
  Object.assign(chosen, choice);
  redraw(changed);
}

function pin(choice) {
  Object.assign(resting, choice);
  for (const name of Object.keys(choice)) pinned.add(name);
  choose(choice);
  redraw(["pins"]);
}

function unpin(names) {
  for (const name of names) pinned.delete(name);
  redraw(["pins"]);
}

/** `choiceAt` turns an event into a choice, or into nothing. */
function followPointer(node, choiceAt) {
  node.addEventListener("pointermove", (event) => {
    const choice = choiceAt(event) ?? {};
    choose(Object.fromEntries(Object.entries(choice).filter(([name]) => !pinned.has(name))));
  });
  node.addEventListener("pointerleave", () => choose(resting));
  node.addEventListener("click", (event) => {
    const choice = choiceAt(event) ?? {};
    const names = Object.keys(choice);
    if (names.every((name) => pinned.has(name) && resting[name] === choice[name])) unpin(names);
    else pin(choice);
  });
}

/** `across` and `down` are each [name, count]. */
function followKeys(node, across, down = across) {
  node.addEventListener("keydown", (event) => {
    const [[name, count], step] = {
      ArrowLeft: [across, -1],
      ArrowRight: [across, 1],
      ArrowUp: [down, -1],
      ArrowDown: [down, 1],
      Home: [across, -Infinity],
      End: [across, Infinity],
      PageUp: [down, -Infinity],
      PageDown: [down, Infinity],
    }[event.key] ?? [[]];
    if (!name || event.altKey) return;
    event.preventDefault();
    pin({ [name]: Math.max(0, Math.min(chosen[name] + step, count - 1)) });
  });
}

// Numbers and text

const byId = (id) => document.getElementById(id);
const range = (count) => [...Array(count).keys()];
const total = (values) => values.reduce((sum, value) => sum + value, 0);
const largestSize = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 1e-30);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const digits = (value) => (value > 0 && value < 0.001 ? value.toExponential(1) : (value ?? NaN).toPrecision(3));
const fixed = (value) => (Math.abs(value) < 0.005 ? 0 : value).toFixed(2).replace("-", "−");
const layerName = (layer) => (data.hasStandardStack ? `Layer ${layer}` : "All layers");
const depthName = (depth) => (depth === 0 ? "Embedding" : layerName(depth - 1));
const layerNames = layers.map((_, layer) => `Layer ${layer}`);

/** The number from 0 to 1 that is at `index` in letters from '?' to '~'. */
function shareAt(letters, index, size) {
  let level = 0;
  for (let at = index * size; at < (index + 1) * size; at++) level = 64 * level + letters.charCodeAt(at) - 63;
  return level / (64 ** size - 1);
}

function unpack({ low, high, digits, letters }) {
  return range(letters.length / digits).map((index) => low + (high - low) * shareAt(letters, index, digits));
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function visible(text) {
  const marks = { " ": "·", "\n": "↵", "\t": "→" };
  return text.replace(/[ \p{Cc}\p{Cf}]/gu, (letter) => marks[letter] ?? `\\u{${letter.codePointAt(0).toString(16)}}`);
}

const tokenSpan = (token) => element("span", visible(token.text), "token");
const quoted = (token) => ["“", tokenSpan(token), "”"];
const write = (id, ...parts) => byId(id).replaceChildren(...parts.flat());

/** A negative share is orange. */
function shade(node, share) {
  node.style.setProperty("--shade", Math.min(Math.abs(share), 1).toFixed(3));
  node.classList.toggle("orange", share < 0);
}

// Parts of views

/** A section is shown only if the model has what it needs. */
function view(id, hasData, show) {
  byId(id).hidden = !hasData;
  if (hasData) show();
}

/** Buttons of which one is chosen, as a single stop for Tab. */
function radioGroup(id, label, name, buttons) {
  const group = byId(id);
  group.setAttribute("role", "radiogroup");
  group.setAttribute("aria-label", label);
  group.append(...buttons);
  for (const [index, button] of buttons.entries()) {
    button.setAttribute("role", "radio");
    if (name !== "token") button.addEventListener("click", () => pin({ [name]: index }));
  }
  if (name === "token") followPointer(group, ({ target }) => (target === group ? null : { token: buttons.indexOf(target) }));
  followKeys(group, [name, buttons.length]);
  group.addEventListener("keydown", (event) => event.defaultPrevented && buttons[chosen[name]].focus());
  follow([name], () => {
    for (const [index, button] of buttons.entries()) {
      button.setAttribute("aria-checked", index === chosen[name]);
      button.tabIndex = index === chosen[name] ? 0 : -1;
    }
  });
  return buttons;
}

/** The prompt, shaded by `values` if they are given. */
function tokenStrip(id, values = []) {
  const buttons = radioGroup(id, "Token", "token", tokens.map((token) => element("button", visible(token.text), "token")));
  const largest = largestSize(values);
  for (const [index, value] of values.entries()) {
    shade(buttons[index], value / largest);
    if (value !== null) buttons[index].title = digits(value);
  }
  return buttons;
}

/** Rows of [label, value]. */
function bars(id, rows, format = digits, full = largestSize(rows.map((row) => row[1]))) {
  byId(id).replaceChildren(...rows.flatMap(([label, value]) => {
    const [name, bar] = [element("span"), element("div", "", value < 0 ? "orange" : "")];
    name.append(...[label].flat());
    bar.style.width = percent(Math.abs(value) / full);
    return [name, bar, element("span", format(value))];
  }));
}

/** Scrolls a frame, and never the page, until the node is well inside it. */
function reveal(frame, node) {
  if (frame.matches(":hover") && !frame.querySelector(":focus-visible")) return;
  const [outer, inner] = [frame.getBoundingClientRect(), node.getBoundingClientRect()];
  const excess = (low, high, min, max) => (low < min + (max - min) / 4 || high > max ? (low + high - min - max) / 2 : 0);
  frame.scrollLeft += excess(inner.left, inner.right, outer.left, outer.right);
  frame.scrollTop += excess(inner.top, inner.bottom, outer.top, outer.bottom);
}

const tokenAxis = { name: "token", labels: tokens.map((token) => visible(token.text)), className: "token" };
const layerAxis = { name: "layer", labels: layerNames };
const depthAxis = { name: "depth", labels: range(depths.length).map(depthName) };
const headAxis = (count) => ({ name: "head", labels: range(count) });

/** A table in which a cell chooses its row and its column; `extras` are further columns, which choose nothing.
    Returns a function that visits each cell, with its row and column. */
function heatTable(id, corner, rows, columns, extras = []) {
  const table = Object.assign(byId(id), { tabIndex: 0 });
  table.setAttribute("role", "grid");
  const heading = table.createTHead().insertRow();
  heading.append(element("th", corner), ...[...columns.labels, ...extras].map((label) => element("th", label, columns.className)));
  const body = table.createTBody();
  const cells = rows.labels.map((label, row) => {
    const line = body.insertRow();
    line.append(element("th", label));
    return range(heading.cells.length - 1).map((column) => Object.assign(line.insertCell(), { id: `${id}-${row}-${column}` }));
  });
  followPointer(table, ({ target }) => {
    const cell = target.closest("td, th");
    const [row, column] = [cell?.parentElement.rowIndex - 1, cell?.cellIndex - 1];
    return { ...(row >= 0 && { [rows.name]: row }), ...(column >= 0 && column < columns.labels.length && { [columns.name]: column }) };
  });
  followKeys(table, [columns.name, columns.labels.length], [rows.name, rows.labels.length]);
  follow([rows.name, columns.name, "layout"], () => {
    for (const cell of table.querySelectorAll(".chosen")) cell.classList.remove("chosen");
    const [row, column] = [chosen[rows.name], chosen[columns.name]];
    const cell = cells[row][column];
    for (const node of [cell, heading.cells[column + 1], body.rows[row].cells[0]]) node?.classList.add("chosen");
    if (!cell) return;
    table.setAttribute("aria-activedescendant", cell.id);
    reveal(table.parentElement, cell);
  });
  return (visit) => {
    for (const [row, line] of cells.entries()) for (const [column, cell] of line.entries()) visit(cell, row, column);
  };
}

/** One pixel for each value from -1 to 1, more opaque for a larger one, so that it suits both themes. */
function paint(canvas, width, height, valueAt) {
  Object.assign(canvas, { width, height });
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    const value = valueAt(Math.floor(pixel / width), pixel % width);
    image.data.set(value < 0 ? [225, 130, 0, -255 * value] : [20, 130, 215, 255 * value], 4 * pixel);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
