// The filter: comparisons such as `tokens >= 2B` and `bits=4,8`, and bare words to find in any cell.
const QUOTED = `"[^"]*"|'[^']*'`;
const WORD = String.raw`[^\s,<>=!\[\]()]+`;
const SPACED_SUFFIX = String.raw`(?<=\d) (?:${Object.keys(data.suffixes).join("|")})(?=[,\])]|$|\s(?!\s*[<>=!]))`;
const VALUE = `${QUOTED}|${WORD}(?:${SPACED_SUFFIX})?`;
const LIST = String.raw`(?:${VALUE})(?:\s*,\s*(?![^\s,]+\s*[<>=!])(?:${VALUE}))*`; // it ends before the next comparison
const OPERATOR = String.raw`[=!<>]=|[=<>]|(?<=\s)(?:not\s+)?in(?=[\s\[(])`;
const TERM = new RegExp(String.raw`(${WORD})\s*(${OPERATOR})\s*[\[(]?\s*(${LIST})?\s*[\])]?|(${QUOTED}|[^\s,()]+)`, "gi");
const SPELLINGS = new Map([["==", "="], ["in", "="], ["not in", "!="]]);
const ORDERS = new Map([
  ["<", (order) => order < 0],
  [">", (order) => order > 0],
  ["<=", (order) => order <= 0],
  [">=", (order) => order >= 0],
]);

const unquoted = (text) => text.replace(/^(["'])(.*)\1$/, "$2").toLowerCase();

function findColumn(typed) {
  const known = [...columns, ...constants.keys()];
  if (known.includes(typed)) return typed;
  return known.find((name) => name.toLowerCase() === typed.toLowerCase()) ?? (/^(id|run)$/i.test(typed) ? "run_id" : null);
}

// Tell whether a value is what was typed: exactly, or as the page prints it.
function isEqual(name, value, typed) {
  if (value === null) return ["none", "null", ""].includes(typed);
  const text = shown(name, value).toLowerCase();
  if (name === "run_id") return text.startsWith(typed);
  if (name === "reason" || name === "caveat") return text.includes(typed);
  const number = readNumber(typed);
  return text === typed || (number !== null && (number === magnitude(value) || number === readNumber(text)));
}

// Make the test for one comparison. If it cannot be made, add the reason to `faults`.
function comparison(typedName, operator, list, faults) {
  const name = findColumn(typedName);
  if (!name) {
    faults.push(`There is no column “${typedName}”. Try ${shownColumns.slice(0, 12).join(", ")}.`);
    return () => false;
  }
  if (list === undefined) return () => true; // it is still being typed
  const whole = unquoted(list);
  if (ORDERS.has(operator)) {
    const bound = readNumber(whole);
    if (bound === null) faults.push(`“${list}” is not a number.`);
    return (row) => {
      const value = valueOf(row, name);
      if (bound === null || magnitude(value) === null) return false;
      return ORDERS.get(operator)(isEqual(name, value, whole) ? 0 : magnitude(value) - bound);
    };
  }
  // The whole text may be one value too, such as 327,680 or [0.9,0.95].
  const wanted = [...list.match(new RegExp(VALUE, "gi")).map(unquoted), whole, `[${whole.replace(/\s/g, "")}]`];
  return (row) => wanted.some((typed) => isEqual(name, valueOf(row, name), typed)) === (operator === "=");
}

function search(word) {
  const isIn = (row, name) => isEqual(name, row.get(name), word) || (name !== "run_id" && cellText(row, name).toLowerCase().includes(word));
  return (row) => shownColumns.some((name) => isIn(row, name));
}

// Return the filter's `test` of a row, and the `faults` in its text. A row must meet every term on one side of an `or`.
function readFilter(text) {
  const alternatives = [[]];
  const faults = [];
  for (const [, name, operator, list, word] of text.matchAll(TERM)) {
    if (name) {
      const spelling = operator.toLowerCase().replace(/\s+/, " ");
      alternatives.at(-1).push(comparison(name, SPELLINGS.get(spelling) ?? spelling, list, faults));
    } else if (/^(or|\|\|?)$/i.test(word)) {
      alternatives.push([]);
    } else if (!/^(and|&&?)$/i.test(word)) {
      alternatives.at(-1).push(search(unquoted(word)));
    }
  }
  const complete = alternatives.filter((tests) => tests.length);
  return { faults, test: (row) => !complete.length || complete.some((tests) => tests.every((test) => test(row))) };
}
