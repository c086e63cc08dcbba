// The table of runs.
const LONG_TEXT = 40; // a longer cell wraps
let rowLimit = 200;

function buildTable() {
  $("runs").tHead.replaceChildren();
  const head = element("tr", $("runs").tHead);
  for (const name of shownColumns) {
    element("button", element("th", head), name).onclick = () => {
      const turns = view.sort === name && view.order === "ascending";
      Object.assign(view, { sort: name, order: turns ? "descending" : "ascending" });
      writeAddress();
      drawTable(selection().chosen);
    };
  }
  $("more").onclick = () => {
    rowLimit = Infinity;
    drawTable(selection().chosen);
  };
}

// Values that are missing or not finite stay last in either order.
function sorted(chosen) {
  if (!shownColumns.includes(view.sort)) return chosen;
  const direction = view.order === "descending" ? -1 : 1;
  const key = (row) => row.get(view.sort);
  const isMissing = (row) => [null, "nan", "inf", "-inf"].includes(key(row));
  const order = view.sort === "run_id" ? (a, b) => a.localeCompare(b) : compare; // an id may look like a number
  return chosen.toSorted((a, b) => isMissing(a) - isMissing(b) || direction * order(key(a), key(b)));
}

function drawTable(chosen) {
  [...$("runs").tHead.rows[0].cells].forEach((cell, index) => {
    cell.setAttribute("aria-sort", shownColumns[index] === view.sort ? view.order : "none");
  });
  const body = $("runs").tBodies[0];
  body.replaceChildren();
  for (const row of sorted(chosen).slice(0, rowLimit)) {
    const line = element("tr", body);
    element("td", line, shortId(row.get("run_id"))).title = row.get("run_id");
    element("td", line, row.get("state"), row.get("state"));
    for (const name of shownColumns.slice(2)) {
      const text = cellText(row, name);
      const cell = element("td", line, text, text.length > LONG_TEXT ? "long" : undefined);
      cell.dataset.label = name;
      if (isNumber(row.get(name))) cell.title = row.get(name);
    }
  }
  $("more").hidden = chosen.length <= rowLimit;
}
