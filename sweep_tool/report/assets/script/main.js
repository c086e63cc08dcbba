// Builds the page, and redraws what follows the reader's choices.
const TYPING_PAUSE = 200; // milliseconds

function selection() {
  const { test, faults } = readFilter(view.filter);
  const ids = runsOfCause(view.cause);
  const isKept = (row) => (!view.state || row.get("state") === view.state) && (!ids || ids.has(row.get("run_id")));
  return { chosen: rows.filter((row) => isKept(row) && test(row)), faults };
}

// An address may come from another report, so a choice that this one lacks goes back to its default.
function showChoices() {
  for (const id of ["colour", "curve", "against"]) {
    if (![...$(id).options].some((option) => option.value === view[id])) view[id] = defaultView()[id];
  }
  if (!Object.hasOwn(data.states, view.state)) view.state = "";
  for (const id of ["filter", "colour", "curve", "against", "smoothing"]) $(id).value = view[id];
  view.smoothing = $("smoothing").value;
  $("log").checked = view.log === "true";
  for (const button of $("states").children) button.setAttribute("aria-pressed", button.className === view.state);
  $("cause").hidden = !runsOfCause(view.cause);
  $("cause").textContent = `only the runs of failure ${view.cause} ✕`;
}

function update() {
  showChoices();
  const { chosen, faults } = selection();
  const groups = colourGroups(chosen);
  $("count").textContent = `${chosen.length} of ${rows.length} points`;
  $("filter-faults").textContent = faults.join(" ");
  if (!$("curves-section").hidden) drawCurves(groups);
  if (!$("settings-section").hidden) drawSettings(groups);
  drawTable(chosen);
}

function choose(choices) {
  Object.assign(view, { filter: $("filter").value }, choices);
  writeAddress();
  update();
}

function drawAll() {
  update();
  drawEffects();
  drawCompute();
  drawNarrowing();
}

function buildProgress() {
  const total = Object.values(data.states).reduce((sum, count) => sum + count, 0);
  $("written").textContent = `${data.states.done ?? 0} of ${plural(total, "run")} done. Written ${data.written}.`;
  const doneFirst = Object.entries(data.states).sort(([a], [b]) => (b === "done") - (a === "done"));
  for (const [state, count] of doneFirst) {
    element("div", $("bar"), "", state).style.flex = count;
    element("button", $("states"), `${count} ${state}`, state).onclick = () => choose({ state: view.state === state ? "" : state });
  }
}

function buildControls() {
  const options = { colour: [...parameters, "state"], curve: Object.keys(data.curves), against: data.keys };
  for (const [id, names] of Object.entries(options)) {
    for (const name of names) $(id).add(new Option(name, name));
  }
  $("curves-section").hidden = !options.curve.length;
  $("settings-section").hidden = !(data.keys.length && data.means.length);
  let pending;
  $("filter").oninput = () => {
    clearTimeout(pending);
    pending = setTimeout(() => choose({}), TYPING_PAUSE);
  };
  for (const id of ["colour", "curve", "against", "smoothing"]) $(id).onchange = () => choose({ [id]: $(id).value });
  $("log").onchange = () => choose({ log: String($("log").checked) });
  $("cause").onclick = () => choose({ cause: "" });
}

readAddress();
for (const build of [buildProgress, buildAnswers, buildControls, buildEffects, buildLaw, buildPredictor, buildTarget, buildFailures, buildSpending, buildTable]) {
  build();
}
drawAll();
matchMedia("(prefers-color-scheme: dark)").onchange = drawAll;
onhashchange = () => {
  readAddress();
  update();
};
