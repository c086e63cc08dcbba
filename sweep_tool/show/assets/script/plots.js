// What all plots share. Users' text goes into Plotly only through `plain`, since Plotly reads its labels as HTML.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

function axis(title, options) {
  const lines = { gridcolor: colour("rule"), zeroline: false };
  return { title: { text: plain(title), standoff: 8 }, automargin: true, exponentformat: "B", minexponent: 4, ...lines, ...options };
}

// Make an axis for a parameter's sorted values, and return it with a function that places a value on it.
function parameterAxis(name, values) {
  const labels = values.map((value) => plain((shown(name, value) || "none").slice(0, 30)));
  if (!values.every(isNumber)) {
    const places = new Map(values.map((value, index) => [JSON.stringify(value), index]));
    const ticks = { tickvals: [...places.values()], ticktext: labels, range: [-0.5, values.length - 0.5] };
    return { axis: axis(name, { type: "linear", ...ticks }), place: (value) => places.get(JSON.stringify(value)) };
  }
  const type = values[0] > 0 && values.at(-1) >= 4 * values[0] ? "log" : "linear";
  const ticks = values.length <= 8 ? { tickvals: values, ticktext: labels } : { exponentformat: values[0] < 1 ? "e" : "B" };
  return { axis: axis(name, { type, ...ticks }), place: (value) => value };
}

const hoverLines = (row, names) => names.slice(0, 8).map((name) => plain(`${name} = ${cellText(row, name).slice(0, 60)}`));
const hoverText = (row) => [`<b>${shortId(row.get("run_id"))}</b> ${row.get("state")}`, ...hoverLines(row, parameters)].join("<br>");

// Draw or redraw a plot, with a button under it that saves it under `name`.
function plot(target, name, traces, settings) {
  const { legendTitle = "", axes = "", ...options } = settings;
  const isTouched = matchMedia("(pointer: coarse)").matches; // so a swipe must scroll the page, and not zoom
  const layout = {
    margin: { l: 50, r: 12, t: 10, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12, color: colour("ink") },
    paper_bgcolor: colour("paper"),
    plot_bgcolor: colour("paper"),
    hovermode: "closest",
    dragmode: isTouched ? false : "zoom",
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", title: { text: plain(legendTitle), side: "top" } },
    ...options,
  };
  const chosen = asChosen(name, axes, traces, layout);
  Plotly.react(target, chosen.traces, chosen.layout, { responsive: true, displayModeBar: false, doubleClick: "autosize" });
  if (!target.drawn) followReader(target);
  target.drawn = { name, axes, again: () => plot(target, name, traces, settings) };
  if (!target.nextElementSibling?.matches(".save")) {
    target.after(element("button", target.parentNode, "Save as SVG", "save"));
  }
  const size = () => ({ width: Math.max(640, target.clientWidth), height: Math.max(400, target.clientHeight) });
  const figure = () => inLightColours({ data: target.data, layout: target.layout });
  target.nextElementSibling.onclick = () => Plotly.downloadImage(figure(), { format: "svg", filename: name, ...size() });
}

// Return the two traces of a line with a band around it.
function banded(x, { middle, low, high }, name, lineColour) {
  const band = { x: [...x, ...x.toReversed()], y: [...high, ...low.toReversed()], fill: "toself", fillcolor: `${lineColour}2b` };
  const text = x.map((_, index) => `${rounded(middle[index])} (${interval(low[index], high[index])})`);
  return [
    { ...band, mode: "none", hoverinfo: "skip", showlegend: false, legendgroup: name },
    { x, y: middle, text, name, legendgroup: name, mode: "lines", line: { color: lineColour, width: 2 }, hovertemplate: "%{text}<extra></extra>" },
  ];
}

function errorBars(values, lows, highs) {
  const reach = (ends) => ends.map((end, index) => (end === null ? 0 : Math.abs(end - values[index])));
  return { type: "data", array: reach(highs), arrayminus: reach(lows), thickness: 1.2, width: 3 };
}
