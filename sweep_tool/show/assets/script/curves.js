// The runs' curves, with a cross where one went to NaN. The curve under the pointer is drawn over the others.
const SVG = "http://www.w3.org/2000/svg";

// Take a moving average in which each earlier point counts `weight` times as much as the next.
function smoothed(values, weight) {
  let [sum, total] = [0, 0];
  return values.map((value) => {
    sum = sum * weight + value;
    total = total * weight + 1;
    return sum / total;
  });
}

function curveOf(id) {
  const [steps, values, brokeAt] = data.curves[view.curve]?.[id] ?? [[], [], null];
  return { steps, values: smoothed(values, Number(view.smoothing)), brokeAt };
}

function drawCurves(groups) {
  const breaks = { x: [], y: [], text: [], name: "went to NaN", mode: "markers", marker: { symbol: "x", size: 8, color: colour("diverged") } };
  const offTrack = offTrackTraces(groups);
  const traces = groups.map((group) => {
    const trace = { x: [], y: [], text: [], customdata: [], name: group.name, mode: "lines" };
    for (const row of group.rows) {
      const { steps, values, brokeAt } = curveOf(row.get("run_id"));
      if (!steps.length) continue;
      if (steps.length === 1) trace.mode = "lines+markers";
      trace.x.push(...steps, null); // null breaks the line between runs
      trace.y.push(...values, null);
      trace.text.push(...Array(steps.length + 1).fill(hoverText(row)));
      trace.customdata.push(...Array(steps.length + 1).fill(row.get("run_id")));
      if (brokeAt !== null) {
        breaks.x.push(brokeAt);
        breaks.y.push(values.at(-1));
        breaks.text.push(hoverText(row));
      }
    }
    const style = { line: { color: group.colour, width: 1.2 }, marker: { size: 4 }, opacity: offTrack.length ? 0.35 : 0.8 };
    return { ...trace, ...style, hovertemplate: "%{text}<br>step %{x}: %{y}<extra></extra>" };
  });
  if (breaks.x.length) traces.push({ ...breaks, hovertemplate: "%{text}<br>not finite from step %{x:,}<extra></extra>" });
  traces.push(...offTrack);
  traces.unshift(...expectedTraces(groups)); // behind the real curves
  const isPositive = traces.every((trace) => trace.y.every((value) => value === null || value > 0));
  const scale = (isLog) => ({ type: isLog ? "log" : "linear", minorloglabels: "complete" });
  const isNew = !$("curves").on;
  plot($("curves"), "curves", traces, {
    xaxis: axis("step", scale(view.log === "true")),
    yaxis: axis(view.curve, scale(view.log === "true" && isPositive)),
    legendTitle: view.colour,
    hoverdistance: 40,
    axes: `${view.curve} ${view.log}`,
  });
  removeHighlight();
  if (isNew) {
    $("curves").on("plotly_hover", ({ points }) => highlight(points[0]));
    $("curves").on("plotly_unhover", removeHighlight);
    $("curves").on("plotly_relayout", removeHighlight);
  }
}

function removeHighlight() {
  $("curves").querySelector(".highlight")?.remove();
}

// This draws beside Plotly and not through it, because Plotly would redraw thousands of curves at each move.
function highlight({ customdata: id, xaxis, yaxis }) {
  removeHighlight();
  if (!id) return;
  const { steps, values } = curveOf(id);
  const pixels = steps.map((step, index) => [xaxis.d2p(step), yaxis.d2p(values[index])]);
  const layer = document.createElementNS(SVG, "svg");
  layer.classList.add("highlight");
  layer.style.cssText = `left: ${xaxis._offset}px; top: ${yaxis._offset}px; width: ${xaxis._length}px; height: ${yaxis._length}px`;
  const line = layer.appendChild(document.createElementNS(SVG, "polyline"));
  line.setAttribute("points", pixels.filter((pair) => pair.every(Number.isFinite)).join(" "));
  line.style.cssText = "fill: none; stroke: var(--ink); stroke-width: 3";
  $("curves").querySelector(".main-svg").after(layer); // above the curves, and below the hover label
}
