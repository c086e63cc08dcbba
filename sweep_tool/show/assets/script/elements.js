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
    cells.forEach((cell, index) => (element("td", line, cell).dataset.label = titles[index])); // for its card on a phone
  }
  return [...body.rows];
}

// An open list would close if its options were replaced, so that is done only if they differ.
function setOptions(select, names) {
  const isSame = JSON.stringify([...select.options].map((option) => option.value)) === JSON.stringify(names);
  if (!isSame) select.replaceChildren(...names.map((name) => new Option(name, name)));
}

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
