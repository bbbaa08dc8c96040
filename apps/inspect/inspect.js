
// The views of the prompt's own pass, and the bar above all views.

const output = depths.at(-1);
const byDepth = (measure) => depths.map((places, depth) => [depthName(depth), measure(places)]);

view("tokens", true, () => {
  const losses = tokens.map((_, index) => (index === 0 ? null : output[index - 1].nextLoss));
  tokenStrip("loss-strip", losses);
  follow(["token"], () => {
    const { token } = chosen;
    const loss = token === 0 ? "is given" : `has a loss of ${losses[token].toFixed(2)}`;
    write("token-title", `Token ${token}, `, quoted(tokens[token]), `, ${loss}. After it:`);
    const [next, { guesses, nextLoss }] = [tokens[token + 1], output[token]];
    const isListed = !next || guesses.some((guess) => guess.id === next.id);
    const rows = isListed ? guesses : [...guesses, { ...next, p: Math.exp(-nextLoss) }];
    const label = (guess) => [tokenSpan(guess), guess.id === next?.id ? " (comes next)" : ""];
    bars("successors", rows.map((guess) => [label(guess), guess.p]), percent, 1);
  });
});

view("lens", true, () => {
  heatTable("lens-table", "Token", depthAxis, tokenAxis)((cell, depth, token) => {
    const [guess] = depths[depth][token].guesses;
    cell.textContent = visible(guess.text);
    cell.classList.add("token");
    cell.classList.toggle("right", guess.id === tokens[token + 1]?.id);
    shade(cell, guess.p);
  });
  follow(["depth", "token"], () => {
    const [guess] = depths[chosen.depth][chosen.token].guesses;
    write("lens-readout", `${depthName(chosen.depth)}: after `, quoted(tokens[chosen.token]), " comes ", quoted(guess),
      `, with ${percent(guess.p)}.`);
  });
});

view("stream", true, () => {
  tokenStrip("stream-strip", output.map((place) => place.size));
  bars("median-sizes", byDepth((places) => places.map((place) => place.size).sort((a, b) => a - b)[places.length >> 1]));
  follow(["token"], () => {
    write("stream-title", "Its size at ", quoted(tokens[chosen.token]));
    bars("sizes", byDepth((places) => places[chosen.token].size));
  });
});

view("dsmfn", layers[0].mask.length > 0, () => {
  const branches = layers[0].branchWeights.length / tokens.length;
  radioGroup("dsmfn-layers", "Layer", "layer", layers.map((_, layer) => element("button", layer)));
  const branchAxis = { name: "branch", labels: range(branches).map((branch) => `Branch ${branch}`) };
  const forEachCell = heatTable("branch-table", "Token", branchAxis, tokenAxis);
  follow(["layer"], () => {
    const { branchWeights, mask } = layers[chosen.layer];
    forEachCell((cell, branch, token) => {
      const weight = branchWeights[token * branches + branch];
      cell.textContent = weight.toFixed(2);
      shade(cell, (weight * branches) / 2);
    });
    const [width, isBinary] = [mask.length / branches, mask.every((factor) => factor === 0 || factor === 1)];
    write("masks", range(branches).flatMap((branch) => {
      const factors = mask.slice(branch * width, (branch + 1) * width);
      const spread = isBinary ? "" : `, with factors from ${fixed(Math.min(...factors))} to ${fixed(Math.max(...factors))}`;
      const live = factors.filter((factor) => factor !== 0).length;
      return [`Branch ${branch}: ${live} of ${width} units${spread}`, vectorStrip(factors, largestSize(mask))];
    }));
  });
});

view("gradient", true, () => {
  tokenStrip("gradient-strip", depths[0].map((place) => place.gradient));
  bars("layer-gradients", layers.flatMap((layer, index) => [
    [`${index}: attention`, layer.attentionGradient],
    [`${index}: feedforward`, layer.ffnGradient],
  ]));
  follow(["token"], () => {
    write("gradient-title", "In the stream at ", quoted(tokens[chosen.token]));
    bars("stream-gradients", byDepth((places) => places[chosen.token].gradient));
  });
});

view("training", byId("curves").children.length > 0, () => {});

for (const section of document.querySelectorAll("section:not([hidden])")) {
  byId("contents").append(Object.assign(element("a", section.querySelector("h2").textContent), { href: `#${section.id}` }));
}
follow(["token", "layer", "head", "pins"], () => {
  const mark = (name) => (pinned.has(name) ? " (pinned)" : "");
  write("choice", `Token ${chosen.token} `, quoted(tokens[chosen.token]), `${mark("token")}, ${headName()}${mark("head")}`);
  byId("unpin").disabled = pinned.size === 0;
});
byId("unpin").addEventListener("click", () => unpin([...pinned]));
document.addEventListener("keydown", (event) => event.key === "Escape" && unpin([...pinned]));
redraw(["layout"]); // Only now do the tables have the widths that they scroll by.
