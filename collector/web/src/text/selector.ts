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

export function termsOf(selector: string): string[] {
  return split(selector.trim().replace(/^\{(.*)\}$/s, "$1")).filter((text) => text.trim() !== "");
}

const labelOf = (text: string) => draft(text).label;

/** A selector with more terms, each in place of what it said of that label before. */
export function overlaid(selector: string, more: string): string {
  const added = termsOf(more);
  const kept = termsOf(selector).filter((text) => !added.map(labelOf).includes(labelOf(text)));
  return [...kept, ...added].join(",");
}

export function without(selector: string, label: string): string {
  return termsOf(selector)
    .filter((text) => labelOf(text) !== label)
    .join(",");
}

/** Narrows a selector to one value of a label. */
export function withTerm(selector: string, label: string, value: string): string {
  return overlaid(selector, term(label, value));
}

export function withLabels(selector: string, labels: Record<string, string>): string {
  return Object.entries(labels).reduce((match, label) => withTerm(match, ...label), selector);
}

/** `other` after `before` has become `after`: it follows, but for the labels in which it differed. */
export function following(other: string, before: string, after: string): string {
  const [its, old] = [other, before].map((selector) => termsOf(selector).map((t) => t.trim()));
  const own = its.filter((text) => !old.includes(text));
  const differing = [...own, ...old.filter((text) => !its.includes(text))].map(labelOf);
  return [...termsOf(after).filter((text) => !differing.includes(labelOf(text))), ...own].join(",");
}

/** Whether two selectors plainly select nothing in common, as zone=a and zone=b do. */
export function disjoint(one: string, other: string): boolean {
  const read = (selector: string) =>
    termsOf(selector).map((text) => draft(text.trim().replace(/"$/, "")));
  const clash = (a: Draft, b: Draft) => {
    const operators = [a.operator, b.operator].sort().join(" ");
    return a.value === b.value ? ["!= =", "!~ =~"].includes(operators) : operators === "= =";
  };
  return read(one).some((a) => read(other).some((b) => a.label === b.label && clash(a, b)));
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
