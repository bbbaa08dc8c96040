
// The views that answer "why this token?": attribution and patching.

const AVERAGE = -1;
const tokenName = (token) => (token.id === AVERAGE ? "the average token" : `“${visible(token.text)}”`);

/** Offers the tokens, and keeps the reader's own choice wherever it is among them. Returns the one that is chosen. */
function offerTokens(select, candidates, usual, extras = []) {
  select.replaceChildren(...candidates.map((token) => new Option(tokenName(token), token.id)), ...extras);
  const isOffered = [...select.options].some((option) => option.value === select.dataset.wanted);
  select.value = isOffered ? select.dataset.wanted : usual;
  return candidates.find((token) => `${token.id}` === select.value);
}

// A logit's parts are the embedding, the last norm's bias, and then for each layer its heads, the rest of attention
// and the feedforward layer.
const partsInLayer = data.hasStandardStack ? (unpack(data.attributions[0][0].parts).length - 2) / layers.length : 0;
const attributedHeads = partsInLayer - 2;
const partAt = (parts, layer, index) => parts[2 + layer * partsInLayer + index];
const partsAt = (parts, index) => layers.map((_, layer) => partAt(parts, layer, index));
const difference = (first, second) => first.map((value, index) => value - (second[index] ?? 0));

function partsByHead(parts) {
  return range(attributedHeads).flatMap((head) => partsAt(parts, head).map((part, layer) => [`Layer ${layer}, head ${head}`, part]));
}

view("attribution", data.hasStandardStack, () => {
  const forEachCell = heatTable("attribution-table", "Head", layerAxis, headAxis(attributedHeads), ["Rest", "Feedforward"]);
  tokenStrip("attribution-strip");
  for (const select of [byId("answer"), byId("foil")]) {
    select.addEventListener("change", () => {
      select.dataset.wanted = select.value;
      redraw(["answer"]);
    });
  }
  follow(["token", "answer"], () => {
    const [candidates, isLast] = [data.attributions[chosen.token], chosen.token === tokens.length - 1];
    const answer = offerTokens(byId("answer"), candidates.filter((token) => token.id !== AVERAGE), isLast ? data.answer : candidates[0].id);
    const foil = offerTokens(byId("foil"), candidates, isLast ? data.foil : AVERAGE, [new Option("nothing")]);
    const parts = difference(unpack(answer.parts), foil ? unpack(foil.parts) : []);
    const full = largestSize(parts.slice(2));
    forEachCell((cell, layer, index) => {
      const part = partAt(parts, layer, index);
      cell.textContent = fixed(part);
      shade(cell, part / full);
    });
    const heads = partsByHead(parts);
    const shown = heads.filter((row) => Math.abs(row[1]) >= 0.005);
    bars("top-heads", shown.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, 7), fixed);
    bars("attribution-sum", [
      ["Embedding", parts[0]],
      ["All heads", total(heads.map((row) => row[1]))],
      ["The rest of attention", total(partsAt(parts, attributedHeads))],
      ["All feedforward layers", total(partsAt(parts, attributedHeads + 1))],
      ["The last norm's bias", parts[1]],
      ["Their sum", total(parts)],
      ["The model's own result", answer.logit - (foil?.logit ?? 0)],
    ], fixed);
  });
});

view("patching", data.patching !== null, () => {
  const { onPrompt, onVersus, stream, attention, ffn, heads } = data.patching;
  const [answer, foil] = [data.answer, data.foil].map((id) => data.attributions.at(-1).find((token) => token.id === id));
  const differs = (index) => tokens[index].id !== data.patching.tokens[index].id;
  const marked = (text) => text.map((token, index) => element(differs(index) ? "mark" : "span", visible(token.text), "token"));
  write("patching-measure", "The logit of ", quoted(answer), " minus that of ", quoted(foil));
  write("patching-prompt", marked(tokens), ` gives ${fixed(onPrompt)}`);
  write("patching-versus", marked(data.patching.tokens), ` gives ${fixed(onVersus)}`);

  const fill = (forEachCell, results) => {
    const full = largestSize(results.flat().map((result) => result - onVersus));
    forEachCell((cell, row, column) => {
      const change = (results[row][column] ?? onVersus) - onVersus;
      cell.textContent = results[row][column] === undefined ? "" : fixed(change);
      shade(cell, change / full);
    });
  };
  const sites = [["The stream", stream], ["Attention's output", [[], ...attention]], ["The feedforward output", [[], ...ffn]]];
  radioGroup("patching-sites", "Patch", "site", sites.map(([name]) => element("button", name)));
  const byPosition = heatTable("patching-table", "Token", depthAxis, tokenAxis);
  follow(["site"], () => fill(byPosition, sites[chosen.site][1]));
  const count = Math.max(...heads.map((row) => row.length));
  view("patching-by-head", count > 0, () => fill(heatTable("patching-heads", "Head", layerAxis, headAxis(count)), heads));
});
