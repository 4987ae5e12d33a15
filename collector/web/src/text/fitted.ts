/** A scope and its "::", with any template arguments nested up to two deep. */
const OUTER_SCOPE = /^(?:\w+|\(anonymous namespace\))(?:<(?:[^<>]|<[^<>]*>)*>)?::/;

/** A name cut to so many letters. Outer scopes go first, since neighbours tend to share them. */
export function fitted(name: string, letters: number): string {
  let [mark, rest] = ["", name];
  while (mark.length + rest.length > letters && OUTER_SCOPE.test(rest)) {
    [mark, rest] = ["…", rest.replace(OUTER_SCOPE, "")];
  }
  // The last scope to go may have been long, and its end is better than an empty box.
  if (mark && 2 * rest.length < letters) rest = name.slice(1 - letters);
  const text = mark + rest;
  return text.length <= letters ? text : `${rest.slice(0, letters - 1)}…`;
}
