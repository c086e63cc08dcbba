"use strict";
// Users' text goes into the page only as text nodes, and into Plotly only through `plain`.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const rows = data.rows.map((cells) => new Map(data.columns.map((name, index) => [name, cells[index]])));
const view = { state: null, sort: null, descending: false, limit: 200 };
// Colours: a ramp for a numeric parameter, and distinct ones for any other.
const RAMP = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0c92f"];
const DISTINCT = ["#1772b8", "#e67e22", "#27824a", "#c0392b", "#8e44ad", "#7f5539", "#d45ca3", "#17a5b8", "#999"];
const CONFIG = { responsive: true, displayModeBar: "hover", displaylogo: false, modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]] };

// Append a new element to `parent`, and return it.
function element(tag, parent, text, className) {
  const made = parent.appendChild(document.createElement(tag));
  if (text !== undefined) made.textContent = text;
  if (className) made.className = className;
  return made;
}

const isNumber = (value) => typeof value === "number";
// Escape text for Plotly, which reads its labels as HTML.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

// Format a value for a person to read.
function shown(value) {
  if (value === null) return "";
  if (!isNumber(value)) return typeof value === "string" ? value : JSON.stringify(value);
  if (Math.abs(value) >= 1e15) return value.toExponential(2);
  return Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(5)));
}

// Order two values, with missing ones last.
function compare(a, b) {
  if (a === null && b === null) return 0;
  if (a === null) return 1;
  if (b === null) return -1;
  return isNumber(a) && isNumber(b) ? a - b : shown(a).localeCompare(shown(b), "en", { numeric: true });
}

// Tell whether a row meets a term of the filter: a comparison such as lr<0.01, or else text to find in any cell.
function meets(row, term) {
  const [, name, operator, wanted] = term.match(/^(.+?)(<=|>=|!=|=|<|>)(.+)$/) || [];
  if (!row.has(name)) return [...row.values()].some((value) => shown(value).toLowerCase().includes(term.toLowerCase()));
  const value = row.get(name);
  if (value === null) return operator === "!=";
  const order = compare(value, isNumber(value) ? Number(wanted) : wanted);
  return { "=": order === 0, "!=": order !== 0, "<": order < 0, ">": order > 0, "<=": order <= 0, ">=": order >= 0 }[operator];
}

function selected() {
  const terms = $("filter").value.split(/\s+/).filter(Boolean);
  return rows.filter((row) => (!view.state || row.get("state") === view.state) && terms.every((term) => meets(row, term)));
}

// Return a column's different values, in order.
function distinct(name, among) {
  return [...new Map(among.map((row) => [shown(row.get(name)), row.get(name)])).values()].sort(compare);
}

function groupName(labels, { numeric }) {
  if (labels.length === 1) return labels[0];
  return numeric ? `${labels[0]} to ${labels.at(-1)}` : "others";
}

// Sort rows into a few groups with a colour each, because a trace for each of thousands of runs is slow to draw.
// Numbers are grouped in ranges. Other values get a group each, except that the last group takes all that remain.
function groups(chosen) {
  const name = $("colour").value;
  const values = distinct(name, rows);
  const numeric = values.every((value) => isNumber(value) || value === null);
  const count = Math.min(values.length, numeric ? RAMP.length : DISTINCT.length);
  const groupIndex = (index) => (numeric ? Math.floor((index * count) / values.length) : Math.min(index, count - 1));
  const alongRamp = (index) => RAMP[Math.round((index * (RAMP.length - 1)) / Math.max(1, count - 1))];
  const made = Array.from({ length: count }, (_, index) => ({
    colour: numeric ? alongRamp(index) : DISTINCT[index],
    labels: [],
    rows: [],
  }));
  const groupByLabel = new Map(values.map((value, index) => [shown(value), made[groupIndex(index)]]));
  for (const [label, group] of groupByLabel) group.labels.push(label || "none");
  for (const row of chosen) groupByLabel.get(shown(row.get(name))).rows.push(row);
  for (const group of made) group.name = plain(groupName(group.labels, { numeric }).slice(0, 40));
  return made.filter((group) => group.rows.length);
}

function hover(row) {
  const lines = data.parameters.slice(0, 8).map((name) => plain(`${name} = ${shown(row.get(name)).slice(0, 60)}`));
  return [`<b>${row.get("run_id").slice(0, 8)}</b> ${row.get("state")}`, ...lines].join("<br>");
}

function axis(title, options) {
  return { title: { text: plain(title) }, gridcolor: "#e8ecf0", zeroline: false, automargin: true, ...options };
}

function layout(options) {
  const font = { family: "system-ui, sans-serif", size: 12 };
  return { margin: { l: 55, r: 10, t: 28, b: 40 }, hovermode: "closest", font, ...options };
}

function drawCurves(coloured) {
  const curves = data.curves[$("curve").value] || {};
  const traces = coloured.map((group) => {
    const trace = { x: [], y: [], text: [], name: group.name, mode: "lines", line: { color: group.colour, width: 1.2 } };
    for (const row of group.rows) {
      const [steps, values] = curves[row.get("run_id")] || [[], []];
      if (steps.length === 1) trace.mode = "lines+markers";
      trace.x.push(...steps, null); // null breaks the line between runs
      trace.y.push(...values, null);
      trace.text.push(...Array(steps.length + 1).fill(hover(row)));
    }
    return { ...trace, opacity: 0.8, hovertemplate: "%{text}<br>step %{x}: %{y}<extra></extra>" };
  });
  const scale = { type: $("log").checked ? "log" : "linear", minorloglabels: "complete" };
  const legend = { title: { text: plain($("colour").value) } };
  const axes = { xaxis: axis("step", scale), yaxis: axis($("curve").value, scale) };
  Plotly.react("curves", traces, layout({ ...axes, showlegend: true, legend }), CONFIG);
}

// Choose the scale for sorted values. It is logarithmic if they are positive and span a factor of four.
function axisType(values) {
  if (!values.every(isNumber)) return "category";
  return values[0] > 0 && values.at(-1) >= 4 * values[0] ? "log" : "linear";
}

// Plot the metric against one parameter: a dot for each finished run, and a line through the best at each value.
function drawEffect(target, name, coloured) {
  const isDone = (row) => row.get("state") === "done" && isNumber(row.get(data.metric)) && row.get(name) !== null;
  const done = coloured.flatMap((group) => group.rows).filter(isDone);
  const values = distinct(name, done);
  const numeric = values.every(isNumber);
  const x = (value) => (numeric ? value : plain(shown(value).slice(0, 30)));
  const better = data.goal === "min" ? Math.min : Math.max;
  const best = new Map(values.map((value) => [x(value), null]));
  for (const row of done) {
    const [key, score] = [x(row.get(name)), row.get(data.metric)];
    best.set(key, better(score, best.get(key) ?? score));
  }
  const line = { x: [...best.keys()], y: [...best.values()], mode: "lines", line: { color: "#9aa4b1", width: 1 }, hoverinfo: "skip" };
  const dots = coloured.map((group) => {
    const own = group.rows.filter(isDone);
    return {
      x: own.map((row) => x(row.get(name))),
      y: own.map((row) => row.get(data.metric)),
      text: own.map(hover),
      mode: "markers",
      marker: { color: group.colour, size: 6, opacity: 0.8 },
      hovertemplate: "%{text}<br>%{y}<extra></extra>",
    };
  });
  const ticks = numeric && values.length <= 8 ? { tickvals: values } : {};
  const axes = { xaxis: axis(name, { type: axisType(values), ...ticks }), yaxis: axis(data.metric) };
  Plotly.react(target, [line, ...dots], layout({ ...axes, showlegend: false }), CONFIG);
}

function cellClass(name, value) {
  if (name === "state") return value;
  return isNumber(value) ? "number" : undefined;
}

function drawTable(chosen) {
  const order = (a, b) => {
    const [first, second] = [a.get(view.sort), b.get(view.sort)];
    const reversed = view.descending && first !== null && second !== null; // missing values stay last
    return reversed ? compare(second, first) : compare(first, second);
  };
  const body = $("runs").tBodies[0];
  body.replaceChildren();
  const sorted = view.sort ? [...chosen].sort(order) : chosen;
  for (const row of sorted.slice(0, view.limit)) {
    const line = element("tr", body);
    for (const [name, value] of row) {
      const cell = element("td", line, shown(value), cellClass(name, value));
      cell.title = shown(value);
    }
  }
  $("more").hidden = chosen.length <= view.limit;
}

function update() {
  const chosen = selected();
  const coloured = groups(chosen);
  $("count").textContent = `${chosen.length} of ${rows.length} points`;
  for (const button of $("states").children) button.setAttribute("aria-pressed", button.className === view.state);
  if (!$("curves-section").hidden) drawCurves(coloured);
  [...$("effects").children].forEach((target, index) => drawEffect(target, data.swept[index], coloured));
  drawTable(chosen);
}

function buildHeader() {
  $("written").textContent = `Written ${data.written}`;
  const states = Object.keys(data.states);
  const doneFirst = [...states.filter((state) => state === "done"), ...states.filter((state) => state !== "done")];
  for (const state of doneFirst) {
    const count = data.states[state];
    element("div", $("bar"), "", state).style.flex = count;
    element("button", $("states"), `${count} ${state}`, state).onclick = () => {
      view.state = view.state === state ? null : state;
      update();
    };
  }
  const total = Object.values(data.states).reduce((sum, count) => sum + count, 0);
  for (const [name, value] of [["Runs done", `${data.states.done || 0} of ${total}`], ...Object.entries(data.totals)]) {
    const pair = element("div", $("totals"));
    element("dt", pair, name);
    element("dd", pair, value);
  }
  data.notes.forEach((note) => element("li", $("notes"), note));
}

function buildControls() {
  for (const name of [...data.parameters, "state"]) $("colour").add(new Option(name, name));
  for (const name of Object.keys(data.curves)) $("curve").add(new Option(name, name));
  $("curves-section").hidden = !Object.keys(data.curves).length;
  $("effects-section").hidden = !(data.metric && data.swept.length && data.states.done);
  $("effects-title").textContent = `${data.metric} against each swept parameter`;
  if (!$("effects-section").hidden) data.swept.forEach(() => element("div", $("effects")));
  let pendingUpdate;
  $("filter").oninput = () => {
    clearTimeout(pendingUpdate);
    pendingUpdate = setTimeout(update, 200); // wait for a pause in the typing
  };
  for (const id of ["colour", "curve", "log"]) $(id).onchange = update;
  $("more").onclick = () => {
    view.limit = Infinity;
    drawTable(selected());
  };
}

function buildTableHead() {
  const head = element("tr", $("runs").tHead);
  for (const name of data.columns) {
    const cell = element("th", head);
    element("button", cell, name).onclick = () => {
      view.descending = view.sort === name && !view.descending;
      view.sort = name;
      [...head.children].forEach((other) => other.removeAttribute("aria-sort"));
      cell.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
      drawTable(selected());
    };
  }
}

function buildLaw() {
  $("law-section").hidden = !data.law;
  if (!data.law) return;
  element("pre", $("law"), data.law.text);
  const list = element("ul", $("law"), "", "warnings");
  for (const warning of data.law.warnings) element("li", list, warning);
  if (data.law.image) {
    const image = element("img", $("law"));
    image.src = `data:image/png;base64,${data.law.image}`;
    image.alt = "The law in figures";
  }
}

function buildFailures() {
  $("failures-section").hidden = !data.failures.length;
  for (const { reason, runs } of data.failures) {
    const cause = element("details", $("failures"));
    element("summary", cause, `${runs.length} × ${reason}`);
    cause.open = data.failures.length < 4 && runs.length < 20;
    runs.forEach(({ id, log }, index) => {
      const run = element("details", cause);
      run.open = index === 0;
      element("summary", run, id);
      element("pre", run, log ?? `Not included here: sweep logs ${id.slice(0, 8)}`);
    });
  }
}

buildHeader();
buildControls();
buildTableHead();
buildLaw();
buildFailures();
update();
