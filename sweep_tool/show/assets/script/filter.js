// The filter. It takes the comparisons of `--where`, and means the same by them. It also takes `bits=4,8`, which
// matches values as the page prints them, and bare words to find in any cell.
const QUOTED = `"[^"]*"|'[^']*'`;
const WORD = String.raw`[^\s,<>=!\[\]()"'&|]+`;
const SPACED_SUFFIX = String.raw`(?<=\d) (?:${Object.keys(data.suffixes).join("|")})(?=[,\])]|$|\s(?!\s*[<>=!]))`;
const TOKEN = new RegExp(String.raw`${QUOTED}|[=!<>]=|&&|\|\||${WORD}(?:${SPACED_SUFFIX})?|\S`, "gi");
const IS_VALUE = new RegExp(`^(?:${QUOTED}|${WORD}(?: [a-z]+)?)$`, "i");
const ORDERS = new Map([
  ["<", (a, b) => a < b],
  [">", (a, b) => a > b],
  ["<=", (a, b) => a <= b],
  [">=", (a, b) => a >= b],
]);
const CONSTANT_WORDS = new Map([["none", null], ["null", null], ["true", true], ["false", false]]);
const NOT_FINITE = new Map([["nan", NaN], ["inf", Infinity], ["-inf", -Infinity]]); // JSON holds these as text

class FilterFault extends Error {}
class MissingValue extends Error {} // as under `--where`, a row that lacks a value to order does not match

const isQuoted = (token) => /^["']/.test(token);
const unquoted = (token) => (isQuoted(token) ? token.slice(1, -1) : token);
const isOperator = (token) => /^([=!<>]=|[=<>]|in)$/i.test(token ?? "");
const isValue = (token) => IS_VALUE.test(token ?? "") && !/^(and|or|not|in)$/i.test(token);

function findColumn(typed) {
  const known = [...columns, ...constants.keys()];
  if (known.includes(typed)) return typed;
  return known.find((name) => name.toLowerCase() === typed.toLowerCase()) ?? (/^(id|run)$/i.test(typed) ? "run_id" : null);
}

function exactValue(row, name) {
  const value = valueOf(row, name);
  return NOT_FINITE.has(value) ? NOT_FINITE.get(value) : value;
}

// Tell whether a value is what was typed: exactly, or as the page prints it.
function looksLike(name, value, token) {
  const typed = unquoted(token).toLowerCase();
  if (value === null) return ["none", "null", ""].includes(typed);
  const text = shown(name, value).toLowerCase();
  if (name === "run_id") return text.startsWith(typed);
  if (name === "reason" || name === "caveat") return text.includes(typed);
  const number = readNumber(typed);
  return text === typed || (number !== null && (number === magnitude(value) || number === readNumber(text)));
}

// An operand is a column or a literal. A word that `--where` would refuse, such as muon or 30M, may stand for text.
function operand(token, { mayBeColumn }) {
  const fixed = (value) => ({ token, read: () => value });
  if (isQuoted(token)) return fixed(unquoted(token));
  if (CONSTANT_WORDS.has(token.toLowerCase())) return fixed(CONSTANT_WORDS.get(token.toLowerCase()));
  const number = readNumber(token);
  if (number !== null) return { ...fixed(number), word: /[a-z]$/i.test(token) ? token : null };
  const name = mayBeColumn ? findColumn(token) : null;
  return name ? { token, name, read: (row) => exactValue(row, name) } : { ...fixed(token), word: token, isUnknown: true };
}

function areEqual(left, right, row) {
  const [a, b] = [left.read(row), right.read(row)];
  if (typeof a === "string" && right.word) return a.toLowerCase() === right.word.toLowerCase();
  const asNumber = (value) => (typeof value === "boolean" ? Number(value) : value);
  return asNumber(a) === asNumber(b);
}

function ordering(left, operator, right) {
  const unknown = [left, right].find((each) => each.isUnknown);
  if (unknown) throw new FilterFault(`“${unknown.token}” is not a number.`);
  return (row) => {
    let [a, b] = [left.read(row), right.read(row)];
    if (typeof a !== typeof b) [a, b] = [magnitude(a), magnitude(b)];
    if (a === null || b === null) throw new MissingValue();
    return ORDERS.get(operator)(a, b);
  };
}

function search(token) {
  const word = unquoted(token).toLowerCase();
  const isIn = (row, name) => looksLike(name, row.get(name), token) || (name !== "run_id" && cellText(row, name).toLowerCase().includes(word));
  return (row) => shownColumns.some((name) => isIn(row, name));
}

// Reads a filter from left to right. Each method returns a test of a row.
class FilterReader {
  constructor(text) {
    this.tokens = text.match(TOKEN) ?? [];
    if (/\w\(/.test(text.replace(new RegExp(String.raw`${QUOTED}|\b(?:and|or|not|in)\b`, "gi"), " "))) this.refuse("functions");
    if (this.tokens.some((token) => /^([-+*/%]+|if|else|is|for)$/.test(token))) this.refuse("arithmetic or conditions");
  }

  refuse(what) {
    throw new FilterFault(`The filter has no ${what}. For those, write the report with --where.`);
  }

  take(pattern) {
    return pattern.test(this.tokens[0] ?? "") ? this.tokens.shift() : null;
  }

  unexpected() {
    return new FilterFault(this.tokens.length ? `“${this.tokens[0]}” cannot stand there.` : "The filter is not complete.");
  }

  whole() {
    const test = this.tokens.length ? this.either() : () => true;
    if (this.tokens.length) throw this.unexpected();
    return test;
  }

  either() {
    const tests = [this.both()];
    while (this.take(/^(or|\|\|?)$/i)) tests.push(this.both());
    return (row) => tests.some((test) => test(row));
  }

  both() {
    const tests = [this.term()];
    while (this.take(/^(and|&&?|,)$/i) || isValue(this.tokens[0]) || /^(not|\()$/i.test(this.tokens[0] ?? "")) tests.push(this.term());
    return (row) => tests.every((test) => test(row));
  }

  term() {
    if (this.take(/^not$/i)) {
      const test = this.term();
      return (row) => !test(row);
    }
    if (this.take(/^\($/)) {
      const test = this.either();
      if (!this.take(/^\)$/)) throw this.unexpected();
      return test;
    }
    if (!isValue(this.tokens[0])) throw this.unexpected();
    const first = operand(this.tokens.shift(), { mayBeColumn: true });
    if (this.isAtOperator()) return this.comparisons(first);
    return first.name ? (row) => ![null, false, 0, ""].includes(first.read(row)) : search(first.token);
  }

  isAtOperator() {
    return isOperator(this.tokens[0]) || /^not in$/i.test(this.tokens.slice(0, 2).join(" "));
  }

  // Comparisons may be chained, as in 1e-3 < lr <= 0.01.
  comparisons(first) {
    if (first.isUnknown) throw new FilterFault(`There is no column “${first.token}”. Try ${shownColumns.slice(0, 12).join(", ")}.`);
    const tests = [];
    let left = first;
    while (left && this.isAtOperator()) {
      const operator = (this.take(/^not$/i) ? `not ${this.tokens.shift()}` : this.tokens.shift()).toLowerCase();
      if (!this.tokens.length) return () => true; // it is still being typed
      const { items, text, isList } = this.values(operator);
      const right = operand(readNumber(text) === null || isList ? items[0] ?? "" : text, { mayBeColumn: operator !== "=" && !isList });
      tests.push(this.comparison(left, operator, right, { items, text, isList }));
      left = items.length === 1 && !isList ? right : null;
    }
    return (row) => tests.every((test) => test(row));
  }

  // Read one value or a list. A list without brackets ends before the next comparison.
  values(operator) {
    const closer = { "[": /^\]$/, "(": /^\)$/ }[this.take(/^[[(]$/)];
    const items = [];
    while (isValue(this.tokens[0])) {
      items.push(this.tokens.shift());
      const goesOn = this.tokens[0] === "," && (closer || (isValue(this.tokens[1]) && !isOperator(this.tokens[2])));
      if (!goesOn) break;
      this.tokens.shift();
    }
    if (closer ? !this.take(closer) : !items.length) throw this.unexpected();
    const text = items.join(",");
    const isList = Boolean(closer) || (items.length > 1 && readNumber(text) === null); // 327,680 is one number
    if (isList && ORDERS.has(operator)) throw new FilterFault(`“${text}” is not a number.`);
    return { items, text, isList };
  }

  comparison(left, operator, right, { items, text, isList }) {
    if (ORDERS.has(operator)) return ordering(left, operator, right);
    const isNegated = ["!=", "not in"].includes(operator);
    if (operator === "=") {
      return (row) => [...items, text, `[${text}]`].some((token) => looksLike(left.name ?? "", left.name ? valueOf(row, left.name) : left.read(row), token));
    }
    if (right.isUnknown && /^[\d.].*[*/+-]/.test(right.token) && left.name && rows.some((row) => isNumber(left.read(row)))) this.refuse("arithmetic");
    if (operator.endsWith("in") && !isList) {
      return (row) => {
        const [part, whole] = [left.read(row), right.read(row)];
        if (whole === null || (part === null && typeof whole === "string")) throw new MissingValue();
        return (isNumber(whole) ? [whole] : whole).includes?.(part) !== isNegated;
      };
    }
    const wanted = isList ? items.map((token) => operand(token, { mayBeColumn: false })) : [right];
    const isWholeList = (row) => Array.isArray(left.read(row)) && JSON.stringify(left.read(row)) === JSON.stringify(wanted.map((each) => each.read(row)));
    return (row) => (isWholeList(row) || wanted.some((each) => areEqual(left, each, row))) !== isNegated;
  }
}

// Return the filter's `test` of a row, and the `faults` in its text. A filter with a fault keeps no row.
function readFilter(text) {
  try {
    const holds = new FilterReader(text).whole();
    const test = (row) => {
      try {
        return holds(row);
      } catch (error) {
        if (error instanceof MissingValue) return false;
        throw error;
      }
    };
    return { faults: [], test };
  } catch (error) {
    if (error instanceof FilterFault) return { faults: [error.message], test: () => false };
    throw error;
  }
}
