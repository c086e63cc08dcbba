// Colours. They are defined in the style sheet, which follows the system's dark mode.
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const palette = (name) => colour(name).split(/\s+/);

// Return a figure in the light colours, which suit a paper, whatever the system's mode.
function inLightColours(figure) {
  const probe = element("div", document.body, "", "light");
  const swaps = new Map();
  for (const name of ["ink", "quiet", "paper", "rule", "ramp", "distinct", ...Object.keys(data.states), "diverged"]) {
    const light = getComputedStyle(probe).getPropertyValue(`--${name}`).trim().split(/\s+/);
    palette(name).forEach((now, index) => swaps.set(now, light[index]));
  }
  probe.remove();
  return JSON.parse(JSON.stringify(figure).replace(/(?<=color":")#[0-9a-f]{6}/g, (now) => swaps.get(now) ?? now));
}

// Return the colour that a parameter's value has in every plot, or undefined if it shares one with other values.
function colourOf(name, label) {
  const isIt = (row) => looksLike(name, row.get(name), label);
  return colourGroups(rows, name).find((group) => group.rows.every(isIt))?.colour;
}

function groupName(labels, { numeric }) {
  if (labels.length === 1) return labels[0];
  return numeric ? `${labels[0]} to ${labels.at(-1)}` : "others";
}

// Sort rows into a few groups with a colour each, because a trace for each of thousands of runs is slow to draw.
// Numbers are grouped in ranges. Other values get a group each, except that the last group takes all that remain.
function colourGroups(chosen, name = view.colour) {
  const values = distinct(name, rows);
  const numeric = values.every((value) => magnitude(value) !== null || value === null);
  const colours = name === "state" ? values.map(colour) : palette(numeric ? "ramp" : "distinct");
  const count = Math.min(values.length, colours.length);
  const groupIndex = (index) => (numeric ? Math.floor((index * count) / values.length) : Math.min(index, count - 1));
  const alongRamp = (index) => Math.round((index * (colours.length - 1)) / Math.max(1, count - 1));
  const made = Array.from({ length: count }, (_, index) => ({ colour: colours[numeric ? alongRamp(index) : index], labels: [], rows: [] }));
  const groupByLabel = new Map(values.map((value, index) => [shown(name, value), made[groupIndex(index)]]));
  for (const [label, group] of groupByLabel) group.labels.push(label || "none");
  for (const row of chosen) groupByLabel.get(cellText(row, name)).rows.push(row);
  for (const group of made) group.name = plain(groupName(group.labels, { numeric }).slice(0, 40));
  return made.filter((group) => group.rows.length);
}
