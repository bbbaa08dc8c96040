
// Users' text reaches the page only through textContent.
const { tokens, depths, layers } = JSON.parse(document.getElementById("data").textContent);
const output = depths.at(-1);
const chosen = { token: tokens.length - 1, layer: 0, head: 0 };
const views = [];

/** Runs `draw` now, and whenever one of the named choices changes. */
function follow(names, draw) {
  views.push({ names, draw });
  draw();
}

function choose(name, index) {
  if (chosen[name] === index) return;
  chosen[name] = index;
  for (const view of views) if (view.names.includes(name)) view.draw();
}

// Parts of views

const byId = (id) => document.getElementById(id);
const range = (count) => [...Array(count).keys()];
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const digits = (value) => (value > 0 && value < 0.001 ? value.toExponential(1) : (value ?? NaN).toPrecision(3));
const depthName = (depth) => (depth === 0 ? "Embedding" : `Layer ${depth - 1}`);

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function visible(text) {
  const marks = { " ": "·", "\n": "↵", "\t": "→" };
  return text.replace(/[ \p{Cc}\p{Cf}]/gu, (letter) => marks[letter] ?? `\\u{${letter.codePointAt(0).toString(16)}}`);
}

const tokenSpan = (token) => element("span", visible(token.text), "token");
const shade = (node, share) => node.style.setProperty("--shade", Math.min(share, 1).toFixed(3));

function titleWithToken(id, before, after = "") {
  byId(id).replaceChildren(before, " “", tokenSpan(tokens[chosen.token]), "”", after);
}

/** Buttons of which one is chosen, as a single stop for Tab. */
function radioGroup(id, label, name, buttons) {
  const group = byId(id);
  group.setAttribute("role", "radiogroup");
  group.setAttribute("aria-label", label);
  group.append(...buttons);
  buttons.forEach((button, index) => {
    button.setAttribute("role", "radio");
    button.addEventListener("click", () => choose(name, index));
    if (name === "token") button.addEventListener("pointermove", () => choose(name, index));
  });
  group.addEventListener("keydown", (event) => {
    const far = buttons.length;
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -far, End: far }[event.key];
    if (step === undefined || event.altKey) return;
    event.preventDefault();
    choose(name, Math.max(0, Math.min(chosen[name] + step, far - 1)));
    buttons[chosen[name]].focus();
  });
  follow([name], () => buttons.forEach((button, index) => {
    button.setAttribute("aria-checked", index === chosen[name]);
    button.tabIndex = index === chosen[name] ? 0 : -1;
  }));
  return buttons;
}

/** The prompt, shaded by `values` if they are given. */
function tokenStrip(id, values = []) {
  const buttons = radioGroup(id, "Token", "token", tokens.map((token) => element("button", visible(token.text), "token")));
  const largest = Math.max(...values, 1e-30);
  values.forEach((value, index) => {
    shade(buttons[index], value / largest);
    if (value !== null) buttons[index].title = digits(value);
  });
  return buttons;
}

function layerChooser(id) {
  radioGroup(id, "Layer", "layer", layers.map((_, index) => element("button", index)));
}

/** Rows of [label, value]. */
function bars(id, rows, format = digits, full = Math.max(...rows.map((row) => row[1]), 1e-30)) {
  byId(id).replaceChildren(...rows.flatMap(([label, value]) => {
    const [name, bar] = [element("span"), element("div")];
    name.append(...[label].flat());
    bar.style.width = percent(value / full);
    return [name, bar, element("span", format(value))];
  }));
}

/** A column for each token. Returns a function that visits each cell, with its row and token. */
function heatTable(id, rowNames) {
  const table = byId(id);
  const heading = table.createTHead().insertRow();
  heading.append(element("th", "Token"), ...tokens.map((token) => element("th", visible(token.text), "token")));
  const body = table.createTBody();
  const cells = rowNames.map((name) => {
    const row = body.insertRow();
    row.append(element("th", name));
    return tokens.map(() => row.insertCell());
  });
  for (const type of ["pointermove", "click"]) {
    table.addEventListener(type, (event) => event.target.cellIndex > 0 && choose("token", event.target.cellIndex - 1));
  }
  follow(["token"], () => {
    for (const cell of table.querySelectorAll(".chosen")) cell.classList.remove("chosen");
    for (const row of table.rows) row.cells[chosen.token + 1].classList.add("chosen");
    const frame = table.parentElement;
    if (!table.matches(":hover")) frame.scrollLeft = heading.cells[chosen.token + 1].offsetLeft - frame.clientWidth / 2;
  });
  return (visit) => {
    for (const [row, line] of cells.entries()) for (const [token, cell] of line.entries()) visit(cell, row, token);
  };
}

/** One pixel for each value, more opaque for a larger one, so that it suits both themes. */
function paint(canvas, width, height, valueAt) {
  Object.assign(canvas, { width, height });
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    image.data.set([20, 130, 215, 255 * valueAt(Math.floor(pixel / width), pixel % width)], 4 * pixel);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The views

function showTokens() {
  const losses = tokens.map((_, index) => (index === 0 ? null : output[index - 1].nextLoss));
  tokenStrip("loss-strip", losses);
  follow(["token"], () => {
    const { token } = chosen;
    const loss = token === 0 ? "is given" : `has a loss of ${losses[token].toFixed(2)}`;
    titleWithToken("token-title", `Token ${token},`, `, ${loss}. After it:`);
    const [next, { guesses, nextLoss }] = [tokens[token + 1], output[token]];
    const isListed = !next || guesses.some((guess) => guess.id === next.id);
    const rows = isListed ? guesses : [...guesses, { ...next, p: Math.exp(-nextLoss) }];
    const label = (guess) => [tokenSpan(guess), guess.id === next?.id ? " (comes next)" : ""];
    bars("successors", rows.map((guess) => [label(guess), guess.p]), percent, 1);
  });
}

function attentionWeight(head, query, key) {
  if (key > query) return 0;
  const [letters, at] = [layers[chosen.layer].attention[head], query * (query + 1) + 2 * key];
  return ((letters.charCodeAt(at) - 63) * 64 + letters.charCodeAt(at + 1) - 63) / 4095;
}

function showAttention() {
  const count = tokens.length;
  const paintHead = (canvas, head) => paint(canvas, count, count, (query, key) => attentionWeight(head, query, key) ** 0.5);
  layerChooser("attention-layers");
  const heads = radioGroup("heads", "Head", "head", layers[0].attention.map((_, head) => element("button", head)));
  const previews = heads.map((button) => button.appendChild(element("canvas")));
  follow(["layer"], () => previews.forEach(paintHead));

  const matrix = byId("matrix").firstElementChild;
  follow(["layer", "head"], () => paintHead(matrix, chosen.head));
  for (const type of ["pointermove", "click"]) {
    matrix.addEventListener(type, (event) => {
      choose("token", Math.max(0, Math.min(Math.floor((event.offsetY / matrix.clientHeight) * count), count - 1)));
    });
  }

  const strip = tokenStrip("attention-strip");
  follow(["layer", "head", "token"], () => {
    const weights = tokens.map((_, key) => attentionWeight(chosen.head, chosen.token, key));
    strip.forEach((button, key) => {
      shade(button, weights[key] ** 0.5);
      button.classList.toggle("later", key > chosen.token);
    });
    Object.assign(byId("matrix-row").style, { top: `${(100 * chosen.token) / count}%`, height: `${100 / count}%` });
    titleWithToken("attention-title", `In layer ${chosen.layer}, head ${chosen.head},`, " looks most at:");
    const most = range(chosen.token + 1).sort((a, b) => weights[b] - weights[a]).slice(0, 5);
    bars("attended", most.map((key) => [[`${key}: `, tokenSpan(tokens[key])], weights[key]]), percent, 1);
  });
}

function showLens() {
  const forEachCell = heatTable("lens-table", range(depths.length).map(depthName));
  forEachCell((cell, depth, token) => {
    const [guess] = depths[depth][token].guesses;
    Object.assign(cell, { textContent: visible(guess.text), title: percent(guess.p) });
    cell.classList.add("token");
    cell.classList.toggle("right", guess.id === tokens[token + 1]?.id);
    shade(cell, guess.p);
  });
}

const byDepth = (measure) => depths.map((places, depth) => [depthName(depth), measure(places)]);

function showStream() {
  tokenStrip("stream-strip", output.map((place) => place.size));
  bars("median-sizes", byDepth((places) => places.map((place) => place.size).sort((a, b) => a - b)[places.length >> 1]));
  follow(["token"], () => {
    titleWithToken("stream-title", "Its size at");
    bars("sizes", byDepth((places) => places[chosen.token].size));
  });
}

function showDsmfn() {
  const branches = layers[0].branchWeights.length / tokens.length;
  layerChooser("dsmfn-layers");
  const forEachCell = heatTable("branch-table", range(branches).map((branch) => `Branch ${branch}`));
  follow(["layer"], () => {
    const { branchWeights, mask } = layers[chosen.layer];
    forEachCell((cell, branch, token) => {
      const weight = branchWeights[token * branches + branch];
      cell.textContent = weight.toFixed(2);
      shade(cell, (weight * branches) / 2);
    });
    const width = mask.length / branches;
    byId("masks").replaceChildren(...range(branches).flatMap((branch) => {
      const flags = [...mask.slice(branch * width, (branch + 1) * width)].map(Number);
      const active = flags.reduce((sum, flag) => sum + flag, 0);
      return [`Branch ${branch}: ${active} of ${width}`, paint(element("canvas"), width, 1, (_, unit) => flags[unit])];
    }));
  });
}

function showGradient() {
  tokenStrip("gradient-strip", depths[0].map((place) => place.gradient));
  bars("layer-gradients", layers.flatMap((layer, index) => [
    [`${index}: attention`, layer.attentionGradient],
    [`${index}: feedforward`, layer.ffnGradient],
  ]));
  follow(["token"], () => {
    titleWithToken("gradient-title", "In the stream at");
    bars("stream-gradients", byDepth((places) => places[chosen.token].gradient));
  });
}

for (const [id, hasData, show] of [
  ["tokens", true, showTokens],
  ["attention", layers[0].attention.length > 0, showAttention],
  ["lens", true, showLens],
  ["stream", true, showStream],
  ["dsmfn", layers[0].mask !== "", showDsmfn],
  ["gradient", true, showGradient],
  ["training", byId("curves").children.length > 0, () => {}],
]) {
  byId(id).hidden = !hasData;
  if (!hasData) continue;
  byId("contents").append(Object.assign(element("a", byId(id).querySelector("h2").textContent), { href: `#${id}` }));
  show();
}
choose("token", tokens.length - 2); // Only now do the tables have the widths that they scroll by.
