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

// Return the values that a recipe has chosen, as text.
function recipeParts(recipe) {
  const chosen = Object.keys(recipe).filter((key) => `${key}_low` in recipe && recipe[key] !== null && !/^score($|\.)/.test(key));
  return chosen.map((key) => `${key}=${isNumber(recipe[key]) ? abbreviated(Number(recipe[key].toPrecision(3))) : recipe[key]}`);
}

// Return the recipe for a budget, from those at the budgets around it. Return null if it lies beyond them.
function recipeAt(recipes, flops) {
  const around = nodesAround(flops, [recipes[0].flops, recipes.at(-1).flops], recipes.length);
  if (!around) return null;
  const [nearest] = around.reduce((best, node) => (node[1] > best[1] ? node : best));
  const between = (key) => Math.exp(around.reduce((sum, [node, weight]) => sum + weight * Math.log(recipes[node][key]), 0));
  const isSmooth = (key) => around.every(([node]) => isNumber(recipes[node][key]) && recipes[node][key] > 0);
  return Object.fromEntries(Object.entries(recipes[nearest]).map(([key, value]) => [key, isSmooth(key) ? between(key) : value]));
}

const sayTooFar = (output) => element("p", output, "That is too far from the runs for this page. `sweep fit` has no such limit.", "warning");

function sayRecipes(output, groups, flops) {
  for (const { name, recipes } of groups) {
    const recipe = recipeAt(recipes, flops);
    if (!recipe) return sayTooFar(output);
    sayPrediction(output, recipe.loss, recipe.low, recipe.high);
    output.lastChild.append(` with ${[...recipeParts(recipe), ...(name ? [`${data.law.group_column}=${name}`] : [])].join(", ")}`);
    if (isNumber(recipe.score)) element("p", output, `Score: ${scoreText({ value: recipe.score, low: recipe.score_low, high: recipe.score_high })}`);
    if (recipe.notes) element("p", output, `Note: ${recipe.notes}.`, "quiet");
  }
}

const predictorGroups = () => (data.law?.groups ?? []).filter((group) => group.grid);

function predictorExample() {
  const example = data.target?.forecasts[0] ?? predictorGroups()[0]?.ahead;
  const text = (value) => (value ? abbreviated(Math.round(value)) : "");
  return { size: text(example?.n_params), budget: text(example?.tokens), unit: "tokens" };
}

function drawPredictor() {
  const groups = predictorGroups();
  $("predictor").hidden = !groups.length;
  if (!groups.length) return;
  const output = $("predicted");
  output.replaceChildren();
  const [size, budget] = [readNumber(view.size), readNumber(view.budget)];
  if (view.unit === "FLOPs" && !view.size.trim() && budget > 0 && groups.every((group) => group.recipes.length)) {
    sayRecipes(output, groups, budget);
    return;
  }
  if (!(size > 0 && budget > 0)) {
    element("p", output, "Enter 7B parameters and 140B tokens, say. For the best recipe, enter FLOPs and no size.", "quiet");
    return;
  }
  const tokens = view.unit === "tokens" ? budget : budget / (6 * size);
  element("p", output, `${abbreviated(size)} parameters on ${abbreviated(tokens)} tokens take ${rounded(6 * size * tokens, 2)} FLOPs.`, "quiet");
  if (data.law.held.length) element("p", output, `With ${data.law.held.join(", ")}.`, "quiet");
  for (const { name, grid } of groups) {
    const answer = interpolate(grid, size, tokens);
    if (!answer) {
      sayTooFar(output);
      return;
    }
    sayPrediction(output, ...answer);
    if (name) output.lastChild.append(` at ${data.law.group_column}=${name}`);
  }
}

// A budget in FLOPs asks for the best recipe, so the size is cleared, unless the reader has entered it.
function choosePrediction({ target }) {
  const example = predictorExample();
  if (target.id === "unit" && target.value === "FLOPs" && view.size === example.size) {
    $("size").value = "";
    if (view.budget === example.budget && view.size) $("budget").value = rounded(6 * readNumber(view.size) * readNumber(view.budget), 2);
  }
  Object.assign(view, { size: $("size").value, budget: $("budget").value, unit: $("unit").value });
  writeTyped("predictor");
  drawPredictor();
}
