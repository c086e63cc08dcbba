// The recipe for a big run. A written page holds the answers for a ladder of budgets, and a served one asks the fit.
let askedAnswer = null; // the server's answer to the reader's own question

function shownAnswer() {
  const { answers, first } = data.ladder;
  return askedAnswer?.recipes ? askedAnswer : answers.find(({ label }) => label === view.rung) ?? answers[first];
}

function sayRecipe(parent, { title, value, low, high, observed, lines, notes, scores }) {
  const part = element("div", parent, undefined, "recipe");
  const head = element("p", part);
  element("span", head, rounded(value), "figure");
  head.append(` (${interval(low, high)})${title ? ` for ${title}` : ""}`);
  const list = element("dl", part);
  const ofScores = Object.entries(scores).map(([task, text]) => [task, ...text.split(/ \((.*)\)$/)]);
  for (const [name, text, remark] of [...lines, ...ofScores]) {
    element("dt", list, name);
    element("dd", list, text);
    element("dd", list, remark ?? "", "quiet");
  }
  for (const note of notes) element("p", part, `Note: ${note}.`, "quiet");
  if (observed === null) return;
  const isInside = low <= observed && observed <= high;
  const miss = `${(100 * Math.abs(value / observed - 1)).toFixed(1)}% from the prediction`;
  element("p", part, `Observed ${rounded(observed)}: ${isInside ? "inside" : "outside"} the interval, and ${miss}.`, isInside ? "" : "warning");
}

function drawRecipes() {
  $("prediction").hidden = !data.ladder;
  if (!data.ladder) return;
  const answer = shownAnswer();
  setOptions($("rung"), [...new Set([...data.ladder.answers, answer].map(({ label }) => label))]);
  $("rung").value = answer.label;
  $("question").hidden = !IS_LIVE;
  $("predicted").replaceChildren();
  if (askedAnswer?.error) element("p", $("predicted"), `No answer to that: ${askedAnswer.error}`, "warning");
  for (const recipe of answer.recipes) sayRecipe($("predicted"), recipe);
  const scope = data.law?.where?.length ? [`From the runs where ${data.law.where.join(" and ")}.`] : [];
  for (const remark of [...answer.remarks, ...scope]) element("p", $("predicted"), remark, "quiet");
  drawScores();
}

// Ask the served fit for the size and the budget in the address, if it has any.
async function askTheFit() {
  const question = () => new URLSearchParams({ ...(view.size && { n_params: view.size }), [view.unit]: view.budget }).toString();
  const asked = question();
  let answer = null;
  if (IS_LIVE && view.budget) {
    $("predicted").setAttribute("aria-busy", "true");
    answer = await askTheServer(`answer?${asked}`, ANSWER_PATIENCE).catch((error) => ({ error: error.message }));
  }
  if (asked !== question()) return; // the reader has asked another since
  $("predicted").removeAttribute("aria-busy");
  askedAnswer = answer;
  drawRecipes();
}

function showQuestion() {
  for (const id of ["size", "budget", "unit"]) $(id).value = view[id];
}

function listenToRecipes() {
  const chooseQuestion = (choices) => {
    Object.assign(view, choices);
    writeAddress();
    showQuestion();
    askTheFit();
  };
  $("rung").onchange = () => chooseQuestion({ rung: $("rung").value, size: "", budget: "" });
  $("question").onsubmit = (event) => {
    event.preventDefault();
    chooseQuestion({ size: $("size").value.trim(), budget: $("budget").value.trim(), unit: $("unit").value });
  };
}
