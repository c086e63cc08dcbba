// The runs as rows, and how their values are printed and ordered.
let columns, parameters, metric, shownColumns, constants, rows, digitsOfColumn;

function readRows() {
  ({ columns, parameters, metric } = data.table);
  shownColumns = columns.slice(0, data.table.shown);
  constants = new Map(Object.entries(data.table.constants));
  rows = data.table.rows.map((cells) => new Map(columns.map((name, index) => [name, cells[index]])));
  digitsOfColumn = new Map();
}

const isSeed = (name) => name.endsWith("seed");
const shortId = (id) => id.slice(0, 8);
const valueOf = (row, name) => (row.has(name) ? row.get(name) : constants.get(name) ?? null);

// Return the fewest digits with which no two values of a parameter look alike.
function digitsFor(name) {
  if (!digitsOfColumn.has(name)) {
    const values = parameters.includes(name) ? [...new Set(rows.map((row) => row.get(name)).filter(isNumber))] : [];
    let digits = 3;
    while (digits < 15 && new Set(values.map((value) => abbreviated(value, digits))).size < values.length) digits += 1;
    digitsOfColumn.set(name, digits);
  }
  return digitsOfColumn.get(name);
}

// Print one of a column's values.
function shown(name, value) {
  if (value === null) return "";
  if (!isNumber(value)) return typeof value === "string" ? value : JSON.stringify(value);
  return isSeed(name) ? String(value) : abbreviated(value, digitsFor(name));
}

const cellText = (row, name) => shown(name, valueOf(row, name));
const describe = (row, names) => names.filter((name) => row.get(name) !== null).map((name) => `${name}=${cellText(row, name)}`).join(", ");

// Return a value as a number, also if it is a name such as 800M. Return null if it is neither.
function magnitude(value) {
  if (isNumber(value)) return value;
  return typeof value === "string" ? readNumber(value) : null;
}

const textOrder = new Intl.Collator("en", { numeric: true });

// Order two values: numbers, then text, then missing ones.
function compare(a, b) {
  if (a === null || b === null) return (a === null) - (b === null);
  const [first, second] = [magnitude(a), magnitude(b)];
  if (first !== null && second !== null) return first - second;
  if (first !== null || second !== null) return first === null ? 1 : -1;
  return textOrder.compare(shown("", a), shown("", b));
}

// Return a column's different values, in order.
function distinct(name, among) {
  return [...new Map(among.map((row) => [JSON.stringify(row.get(name)), row.get(name)])).values()].sort(compare);
}
