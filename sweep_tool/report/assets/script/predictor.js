// A prediction for the size and budget that the reader enters, read from a grid of the law's own answers.

// Return the four nodes around a value, each with its weight in a cubic through them. Return null off the grid.
function nodesAround(value, [lowest, highest], count) {
  const place = ((count - 1) * Math.log(value / lowest)) / Math.log(highest / lowest);
  if (!(place >= 0 && place <= count - 1)) return null;
  const first = Math.min(Math.max(Math.floor(place) - 1, 0), count - 4);
  const nodes = [first, first + 1, first + 2, first + 3];
  const weight = (node) => nodes.reduce((product, other) => (other === node ? product : (product * (place - other)) / (node - other)), 1);
  return nodes.map((node) => [node, weight(node)]);
}

// Return the loss and the ends of its interval, or null if the grid has no answer.
function interpolate(grid, size, tokens) {
  const count = grid.loss.length;
  const [across, along] = [nodesAround(size, grid.sizes, count), nodesAround(tokens, grid.tokens, count)];
  if (!across || !along) return null;
  const answers = [grid.loss, grid.low, grid.high].map((table) => {
    const terms = across.flatMap(([row, a]) => along.map(([column, b]) => a * b * Math.log(table[row][column])));
    return Math.exp(terms.reduce((sum, term) => sum + term));
  });
  return answers.every((answer) => answer > 0 && answer < Infinity) ? answers : null;
}

function predict(groups) {
  const output = $("predicted");
  output.replaceChildren();
  const [size, budget] = [readNumber($("size").value), readNumber($("budget").value)];
  if (!(size > 0 && budget > 0)) {
    element("p", output, "Enter two numbers, such as 7B parameters and 140B tokens.", "quiet");
    return;
  }
  const tokens = $("unit").value === "tokens" ? budget : budget / (6 * size);
  element("p", output, `${abbreviated(size)} parameters on ${abbreviated(tokens)} tokens take ${rounded(6 * size * tokens, 2)} FLOPs.`, "quiet");
  if (data.law.held.length) element("p", output, `With ${data.law.held.join(", ")}.`, "quiet");
  for (const { name, grid } of groups) {
    const answer = interpolate(grid, size, tokens);
    if (!answer) {
      element("p", output, "That is too far from the runs for this page. `sweep fit --predict` has no such limit.", "warning");
      return;
    }
    sayPrediction(output, ...answer);
    if (name) output.lastChild.append(` at ${data.law.group_column}=${name}`);
  }
}

function buildPredictor() {
  const groups = (data.law?.groups ?? []).filter((group) => group.grid);
  $("predictor").hidden = !groups.length;
  if (!groups.length) return;
  const example = data.target?.forecasts[0] ?? groups[0].ahead;
  if (example?.n_params && example.tokens) {
    $("size").value = abbreviated(Math.round(example.n_params));
    $("budget").value = abbreviated(Math.round(example.tokens));
  }
  $("predictor").oninput = () => predict(groups);
  predict(groups);
}
