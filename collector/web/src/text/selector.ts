/** Edits selectors such as host=web-1,comm=~python.* as text. The collector judges them. */

/**
 * A value is quoted unless it is plainly safe bare. The collector writes a byte that is not text as
 * \xNN and reads it back the same way, so those stay; the \x2d of a systemd unit is four letters.
 */
export function term(label: string, value: string): string {
  if (/^[\w./:@+-]+$/.test(value)) return `${label}=${value}`;
  return `${label}="${value.replace(/"|\\(?!x(?:[0189a-f][0-9a-f]|7f))/g, "\\$&").replace(/\n/g, "\\n")}"`;
}

/** Splits at the commas outside quotes and counts like {1,3}. An open quote runs to the end. */
function split(selector: string): string[] {
  const terms = [""];
  for (const piece of selector.match(/"(?:\\.|[^"\\])*"?|\{\d*,\d*\}|./gs) ?? []) {
    if (piece === ",") terms.push("");
    else terms[terms.length - 1] += piece;
  }
  return terms;
}

/** Narrows a selector to one value of a label, in place of what it said of that label before. */
export function withTerm(selector: string, label: string, value: string): string {
  const others = split(selector.trim().replace(/^\{(.*)\}$/s, "$1")).filter(
    (text) => text.trim() !== "" && /^\s*(\w*)/.exec(text)?.[1] !== label,
  );
  return [...others, term(label, value)].join(",");
}

/** The term being typed at the end of a selector. */
export interface Draft {
  /** All the text before the term. */
  before: string;
  label: string;
  /** Empty while the label is still being typed. */
  operator: string;
  value: string;
}

export function draft(selector: string): Draft {
  const last = split(selector).at(-1) ?? "";
  const parts = /^([\s{]*)(\w*)\s*(=~|!~|!=|=)?\s*"?(.*)$/s.exec(last);
  return {
    before: selector.slice(0, selector.length - last.length) + (parts?.[1] ?? ""),
    label: parts?.[2] ?? "",
    operator: parts?.[3] ?? "",
    value: parts?.[4] ?? "",
  };
}

/** The selector with its last term finished by a value. */
export function complete({ before, label, operator }: Draft, value: string): string {
  const literal = operator.includes("~") ? value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") : value;
  return before + term(label, literal).replace("=", operator);
}
