export type Matcher = (name: string) => boolean;

/** Names are full of brackets and stars, so a regular expression has to be asked for: /^tcp_/. */
function patternOf(search: string): RegExp | Error | null {
  const source = /^\/(.+)\/$/s.exec(search)?.[1];
  try {
    return source === undefined ? null : new RegExp(source, "i");
  } catch (error) {
    return error as Error;
  }
}

/** What is wrong with a search, if anything. */
export function searchMistake(search: string): string | null {
  const pattern = patternOf(search);
  if (!(pattern instanceof Error)) return null;
  return `Not a regular expression: ${pattern.message.replace(/^.*: /s, "").toLowerCase()}`;
}

/** Finds text in names whatever its case; null for a search that is empty or mistaken. */
export function matcher(search: string): Matcher | null {
  const pattern = patternOf(search);
  if (search === "" || pattern instanceof Error) return null;
  if (pattern) return (name) => pattern.test(name);
  return (name) => name.toLowerCase().includes(search.toLowerCase());
}
