// Numbers as people write them: 328k, 2B, 3e-4.
const isNumber = (value) => typeof value === "number";
const PRINTED_SUFFIXES = ["", "k", "M", "B", "T"];

// Round to so many digits, without trailing zeros.
function rounded(value, digits = 4) {
  if (!isNumber(value)) return "";
  const short = Number(value.toPrecision(digits));
  const isExtreme = short !== 0 && (Math.abs(short) < 1e-4 || Math.abs(short) >= 1e9);
  return isExtreme ? short.toExponential().replace("e+", "e") : String(short);
}

// Write a large number with a suffix. Small whole numbers, such as a batch of 1024, keep every digit.
function abbreviated(value, digits = 3) {
  if (Math.abs(value) < 1e4) return Number.isInteger(value) ? String(value) : rounded(value, digits + 2);
  const short = Number(value.toPrecision(digits));
  const thousands = Math.floor(Math.log10(Math.abs(short)) / 3);
  if (thousands >= PRINTED_SUFFIXES.length) return rounded(value, digits);
  return rounded(short / 1000 ** thousands, digits) + PRINTED_SUFFIXES[thousands];
}

// Read a number with any suffix that a sweep file takes. Return null for any other text.
function readNumber(text) {
  const plainText = text.trim().toLowerCase().replace(/(?<=\d)[_,](?=\d{3}(?!\d))/g, "");
  const [, digits, exponent, suffix] = plainText.match(/^([-+]?(?:\d+\.?\d*|\.\d+))(?:e([-+]?\d+))?\s*([a-z]*)$/) || [];
  if (!digits || (suffix && !Object.hasOwn(data.suffixes, suffix))) return null;
  return Number(`${digits}e${Number(exponent ?? 0) + (data.suffixes[suffix] ?? 0)}`);
}

// Write an interval, with more digits if its ends would look alike.
function interval(low, high, digits = 4) {
  if (digits < 6 && rounded(low, digits) === rounded(high, digits)) return interval(low, high, digits + 1);
  return `95%: ${rounded(low, digits)} to ${rounded(high, digits)}`;
}
