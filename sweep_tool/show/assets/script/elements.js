// Making the page's elements. Users' text goes in only as text nodes.
const $ = (id) => document.getElementById(id);
let data = JSON.parse($("data").textContent);

// Append a new element to `parent`, and return it.
function element(tag, parent, text, className) {
  const made = parent.appendChild(document.createElement(tag));
  if (text !== undefined) made.textContent = text;
  if (className) made.className = className;
  return made;
}

// Fill a table, and return its rows without the head.
function fillTable(table, titles, lines) {
  table.replaceChildren();
  const head = element("tr", element("thead", table));
  for (const title of titles) element("th", head, title);
  const body = element("tbody", table);
  for (const cells of lines) {
    const line = element("tr", body);
    for (const cell of cells) element("td", line, cell);
  }
  return [...body.rows];
}

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
