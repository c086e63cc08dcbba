// What the reader has chosen. It is kept in the page's address, so that a reload or a link restores it.
const view = {};

function defaultView() {
  const arms = data.effects.find((effect) => effect.is_arms)?.name;
  return {
    filter: "",
    state: "",
    cause: "", // its place among the failures, from 1
    sort: "",
    order: "ascending",
    colour: arms ?? data.keys[0] ?? "state",
    curve: data.running.find((run) => run.expected)?.expected.signal ?? Object.keys(data.curves)[0] ?? "",
    log: "true",
    smoothing: "0",
    against: data.keys.find((name) => name !== arms) ?? arms ?? "",
    plots: "", // see zoom.js
    rung: "", // the label of an answer in the ladder
    size: "", // these three are a question to a served fit
    budget: "",
    unit: "flops",
  };
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [key, fallback] of Object.entries(defaultView())) view[key] = given.get(key) ?? fallback;
}

function addressOf(choices) {
  const defaults = defaultView();
  return `#${new URLSearchParams(Object.entries(choices).filter(([key, value]) => value !== defaults[key]))}`;
}

// Back undoes each step. Typing on in one field is no new step.
function writeAddress({ isNewStep = true } = {}) {
  const address = addressOf(view);
  if (address === (location.hash || "#")) return;
  if (isNewStep) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
}

let lastTypedIn = null;

function writeTyped(field) {
  writeAddress({ isNewStep: lastTypedIn?.field !== field || lastTypedIn.before !== location.hash });
  lastTypedIn = { field, before: location.hash };
}

// Add a link that narrows the table of runs, and scrolls to it.
function linkToRows(parent, text, narrowing) {
  const link = element("a", parent, text);
  link.href = addressOf(narrowing);
  link.onclick = (event) => {
    event.preventDefault();
    choose({ filter: "", state: "", cause: "", ...narrowing });
    $("runs-section").scrollIntoView();
  };
}

const linkToRun = (parent, id) => linkToRows(parent, shortId(id), { filter: `id=${shortId(id)}` });
