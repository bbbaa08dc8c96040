
// The views of attention: all heads, one head, and one query.

const headCount = Math.max(...layers.map((layer) => layer.attention.length));
const headName = () => `layer ${chosen.layer}, head ${chosen.head}`;

function attentionWeight(layer, head, query, key) {
  const letters = layers[layer].attention[head];
  return key > query || !letters ? 0 : shareAt(letters, (query * (query + 1)) / 2 + key, 2);
}

const chosenWeights = () => tokens.map((_, key) => attentionWeight(chosen.layer, chosen.head, chosen.token, key));

function paintHead(canvas, layer, head) {
  return paint(canvas, tokens.length, tokens.length, (query, key) => attentionWeight(layer, head, query, key) ** 0.5);
}

view("heads", headCount > 0, () => {
  const forEachCell = heatTable("heads-table", "Head", layerAxis, headAxis(headCount));
  const scored = { induction: [], previousToken: [] };
  forEachCell((cell, layer, head) => {
    cell.append(paintHead(element("canvas"), layer, head));
    for (const [kind, all] of Object.entries(scored)) {
      const score = layers[layer][kind][head];
      if (score === undefined) continue;
      shade(cell.appendChild(element("span", score.toFixed(2), "score")), kind === "induction" ? score : -score);
      all.push([`Layer ${layer}, head ${head}`, score]);
    }
  });
  for (const [kind, all] of Object.entries(scored)) bars(kind, all.sort((a, b) => b[1] - a[1]).slice(0, 5), fixed, 1);
});

function showMatrix() {
  const [matrix, count] = [byId("matrix"), tokens.length];
  matrix.style.setProperty("--count", count);
  const canvas = matrix.querySelector("canvas");
  const labels = { token: tokens.map(tokenSpan), key: tokens.map(tokenSpan) };
  write("query-labels", labels.token);
  write("key-labels", labels.key);
  byId("key-labels").classList.toggle("upright", tokenAxis.labels.every((label) => label.length === 1));
  const indexAt = (offset, size) => Math.max(0, Math.min(Math.floor((offset / size) * count), count - 1));
  followPointer(matrix, ({ target, offsetX, offsetY }) => {
    if (target === canvas) return { token: indexAt(offsetY, canvas.clientHeight), key: indexAt(offsetX, canvas.clientWidth) };
    const name = Object.keys(labels).find((name) => labels[name].includes(target));
    return name && { [name]: labels[name].indexOf(target) };
  });
  followKeys(matrix, ["key", count], ["token", count]);
  follow(["layer", "head"], () => paintHead(canvas, chosen.layer, chosen.head));
  follow(["token", "key", "layout"], () => {
    for (const [name, spans] of Object.entries(labels)) {
      matrix.style.setProperty(`--${name}`, chosen[name]);
      for (const [index, span] of spans.entries()) span.classList.toggle("chosen", index === chosen[name]);
    }
    reveal(matrix.parentElement, byId("matrix-cell"));
  });
  follow(["layer", "head", "token", "key"], () => {
    write("matrix-readout", `Token ${chosen.token} `, quoted(tokens[chosen.token]), ` gives token ${chosen.key} `,
      quoted(tokens[chosen.key]), ` a weight of ${percent(chosenWeights()[chosen.key])}.`);
  });
}

view("attention", headCount > 0, () => {
  radioGroup("attention-layers", "Layer", "layer", layers.map((_, layer) => element("button", layer)));
  radioGroup("attention-heads", "Head", "head", range(headCount).map((head) => element("button", head)));
  const strip = tokenStrip("attention-strip");
  follow(["layer", "head", "token"], () => {
    const weights = chosenWeights();
    for (const [key, button] of strip.entries()) {
      shade(button, weights[key] ** 0.5);
      button.classList.toggle("later", key > chosen.token);
    }
    write("attention-title", `In ${headName()}, `, quoted(tokens[chosen.token]), " looks most at:");
    const most = range(chosen.token + 1).sort((a, b) => weights[b] - weights[a]).slice(0, 5);
    bars("attended", most.map((key) => [[`${key}: `, tokenSpan(tokens[key])], weights[key]]), percent, 1);
  });
  showMatrix();
});

/** The chosen head's vectors, [tokens][head_dim]. Several heads may share their keys and values. */
function headVectors(kind) {
  const heads = layers[chosen.layer][kind];
  const values = heads.length > 0 ? unpack(heads[Math.floor((chosen.head * heads.length) / headCount)]) : [];
  const size = values.length / tokens.length;
  return tokens.map((_, token) => values.slice(token * size, (token + 1) * size));
}

function vectorStrip(vector, full = largestSize(vector)) {
  return paint(element("canvas"), Math.max(vector.length, 1), 1, (_, index) => (vector[index] ?? 0) / full);
}

view("steps", layers.some((layer) => layer.queries.length > 0), () => {
  const table = byId("steps-table");
  const rows = tokens.map((token, key) => {
    const row = table.tBodies[0].insertRow();
    row.appendChild(element("th", `${key}: `)).append(tokenSpan(token));
    return range(7).map(() => row.insertCell());
  });
  followPointer(table.tBodies[0], ({ target }) => target.closest("tr") && { key: target.closest("tr").sectionRowIndex });
  followKeys(table, ["token", tokens.length], ["key", tokens.length]);

  let [queries, keys, values, mixture] = [];
  follow(["layer", "head"], () => {
    [queries, keys, values] = ["queries", "keys", "values"].map(headVectors);
    for (const [column, vectors] of [[0, keys], [6, values]]) {
      const full = largestSize(vectors.flat());
      for (const [key, cells] of rows.entries()) cells[column].replaceChildren(vectorStrip(vectors[key], full));
    }
    byId("steps-warning").hidden = !layers[chosen.layer].changesScores;
  });
  follow(["layer", "head", "token"], () => {
    const [{ scale, window }, query, weights] = [layers[chosen.layer], queries[chosen.token], chosenWeights()];
    const products = keys.map((key) => total(key.map((number, index) => number * query[index])));
    const isSeen = (key) => key <= chosen.token && (window === 0 || key > chosen.token - window);
    const top = Math.max(...products.filter((_, key) => isSeen(key))) * scale;
    for (const [key, cells] of rows.entries()) {
      const score = products[key] * scale;
      const masked = isSeen(key) ? [fixed(score), Math.exp(score - top).toFixed(3)] : ["−∞", "0"];
      const texts = [fixed(products[key]), fixed(score), ...masked, percent(weights[key])];
      for (const [index, text] of texts.entries()) cells[index + 1].textContent = text;
      shade(cells[5], weights[key] ** 0.5);
      cells[0].parentElement.classList.toggle("later", !isSeen(key));
    }
    mixture = query.map((_, index) => total(values.map((value, key) => weights[key] * value[index])));
    write("steps-title", `The query of token ${chosen.token} `, quoted(tokens[chosen.token]), ` in ${headName()}`);
    write("steps-scale", `× ${digits(scale)}`);
    write("steps-query", vectorStrip(query));
    write("steps-output", vectorStrip(mixture, largestSize(values.flat())));
  });
  follow(["layer", "head", "token", "key"], () => {
    for (const [key, cells] of rows.entries()) cells[0].parentElement.classList.toggle("chosen", key === chosen.key);
    reveal(table.parentElement, rows[chosen.key][0]);
    const lines = [["q", queries[chosen.token]], [`k of token ${chosen.key}`, keys[chosen.key]],
      [`v of token ${chosen.key}`, values[chosen.key]], ["output", mixture]];
    write("steps-numbers", lines.map(([name, vector]) => `${name}: ${vector.map(fixed).join(" ")}`).join("\n\n"));
  });
});
