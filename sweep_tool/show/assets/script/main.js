// Builds the page, and redraws what follows the reader's choices.
const TYPING_PAUSE = 200; // milliseconds
let typing = null; // a timer, while the filter holds text that has not been applied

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
  if (![...$("unit").options].some((option) => option.value === view.unit)) view.unit = "flops";
  for (const id of ["colour", "curve", "against", "smoothing"]) $(id).value = view[id];
  if (typing === null) $("filter").value = view.filter;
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
  drawBestRun(chosen);
  drawTable(chosen);
}

function choose(choices) {
  clearTimeout(typing);
  typing = null;
  Object.assign(view, { filter: $("filter").value }, choices);
  if (Object.keys(choices).length) writeAddress();
  else writeTyped("filter");
  update();
}

function drawAll() {
  update();
  drawEffects();
  drawCompute();
  drawRecipes();
  drawNarrowing();
}

function buildProgress() {
  const total = Object.values(data.states).reduce((sum, count) => sum + count, 0);
  const sentences = [
    data.where && `Only the points where ${data.where}; ${data.left_out} others are left out.`,
    `${data.states.done ?? 0} of ${plural(total, "run")} done.`,
    data.ends && `The runs that are under way or queued should end ${data.ends}.`,
    data.ends && data.chooses_runs && "More may follow, since sweep chooses runs as results come in.",
    !IS_LIVE && `Written ${data.written}.`,
  ];
  $("written").textContent = sentences.filter(Boolean).join(" ");
  $("bar").replaceChildren();
  $("states").replaceChildren();
  const doneFirst = Object.entries(data.states).sort(([a], [b]) => (b === "done") - (a === "done"));
  for (const [state, count] of doneFirst) {
    element("div", $("bar"), "", state).style.flex = count;
    element("button", $("states"), `${count} ${state}`, state).onclick = () => choose({ state: view.state === state ? "" : state });
  }
}

function buildControls() {
  const options = { colour: [...parameters, "state"], curve: Object.keys(data.curves), against: data.keys };
  for (const [id, names] of Object.entries(options)) setOptions($(id), names);
  $("curves-section").hidden = !options.curve.length;
  $("settings-section").hidden = !(data.keys.length && data.means.length);
  $("filter").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => choose({}), TYPING_PAUSE);
  };
  for (const id of ["colour", "curve", "against", "smoothing"]) $(id).onchange = () => choose({ [id]: $(id).value });
  $("log").onchange = () => choose({ log: String($("log").checked) });
  $("cause").onclick = () => choose({ cause: "" });
}

// Build the page from new data. The reader's choices stay, and so do the sections whose data is the same.
function showData(fresh, before = data) {
  const hasChanged = (key) => JSON.stringify(before[key]) !== JSON.stringify(fresh[key]);
  data = fresh;
  readRows();
  readAddress();
  for (const build of [buildProgress, buildAnswers, buildRunning, buildControls, buildTarget, buildSpending, buildTable]) build();
  for (const [key, build] of Object.entries({ effects: buildEffects, law: buildLaw, causes: buildFailures })) {
    if (hasChanged(key)) build();
  }
  drawAll();
  if (hasChanged("ladder")) askTheFit();
}

showData(data, {});
listenToRecipes();
showQuestion();
if (IS_LIVE) goLive();
matchMedia("(prefers-color-scheme: dark)").onchange = drawAll;
onpopstate = () => {
  readAddress();
  drawAll();
  showQuestion();
  askTheFit();
};
