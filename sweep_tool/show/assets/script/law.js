// The fitted law: loss against compute with its band, its parameters, and its figure for a paper.

function buildLaw() {
  const law = data.law;
  $("law-section").hidden = !law;
  $("compute-part").hidden = !law?.groups?.length;
  $("law").replaceChildren();
  $("figures").replaceChildren();
  if (!law) return;
  if (law.refusal) {
    $("law-scope").textContent = `No law was fitted: ${law.refusal}`;
    return;
  }
  const rules = [...law.where, ...(data.where ? [data.where] : [])];
  const scope = rules.length ? `only to the runs where ${rules.join(" and ")}` : "to the whole sweep";
  const held = Object.entries(law.held).map(([name, value]) => ` with ${name}=${value}`);
  $("law-scope").textContent = `It is fitted ${scope}, and ignores the filter. The line is the best loss that each budget can buy${held.join(" and")} without other limits, and the band its 95% interval.`;
  const summary = element("pre", $("law"));
  for (const line of law.text.split("\n")) element("span", summary, line || "\u00a0");
  for (const { title, svg } of law.figures) {
    const figure = element("figure", $("figures"));
    const image = Object.assign(element("img", figure), { src: `data:image/svg+xml;base64,${svg}`, alt: title });
    Object.assign(element("a", figure, "Save as SVG", "save"), { href: image.src, download: `${title.replace(/\W+/g, " ").trim()}.svg` });
  }
}

function forecastTraces() {
  const forecasts = (data.target?.forecasts ?? []).filter((each) => each.n_params && each.tokens);
  if (!forecasts.length) return [];
  const column = (key) => forecasts.map((each) => each[key]);
  const marks = (symbol) => ({
    x: forecasts.map((each) => 6 * each.n_params * each.tokens),
    text: column("name").map(plain),
    mode: "markers",
    marker: { symbol, size: 9, color: colour("ink") },
    hovertemplate: "%{text}: %{y:.4g}<extra></extra>",
  });
  const error_y = errorBars(column("predicted"), column("low"), column("high"));
  return [
    { ...marks("diamond-open"), name: "target", y: column("predicted"), error_y },
    { ...marks("x"), name: "observed", y: column("observed"), visible: column("observed").some(isNumber) },
  ];
}

function drawCompute() {
  if ($("compute-part").hidden) return;
  const traces = data.law.groups.flatMap((group, index) => {
    const own = (columns.includes(data.law.group_column) && colourOf(data.law.group_column, group.name)) || palette("distinct")[index];
    const name = group.name ? plain(`${data.law.group_column}=${group.name}`) : "the law";
    const column = (key) => group.band.map((answer) => answer[key]);
    const runs = { x: group.flops, y: group.losses, mode: "markers", marker: { color: own, size: 5, opacity: 0.7 } };
    const legend = group.name ? { name, legendgroup: name, showlegend: !group.band.length } : { name: "fitted points" };
    return [
      ...banded(column("flops"), { middle: column("loss"), low: column("low"), high: column("high") }, name, own),
      { ...runs, ...legend, hovertemplate: "%{x:.2e} FLOPs: %{y}<extra></extra>" },
    ];
  });
  const budgets = traces.flatMap((trace) => trace.x).sort((a, b) => a - b);
  const decades = Math.log10(budgets.at(-1) / budgets[0]);
  const xaxis = axis("FLOPs", { type: "log", exponentformat: "power", dtick: Math.ceil(decades / 6) });
  plot($("compute"), "loss against compute", [...traces, ...forecastTraces()], { xaxis, yaxis: axis(data.law.loss) });
}
