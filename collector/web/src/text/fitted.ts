/** A scope and its "::", with any template arguments nested up to two deep. */
const OUTER_SCOPE = /^(?:\w+|\(anonymous namespace\))(?:<(?:[^<>]|<[^<>]*>)*>)?::/;

/** A name cut to so many letters. Outer scopes go first, since neighbours tend to share them. */
export function fitted(name: string, letters: number): string {
  let [mark, rest] = ["", name];
  while (mark.length + rest.length > letters && OUTER_SCOPE.test(rest)) {
    [mark, rest] = ["…", rest.replace(OUTER_SCOPE, "")];
  }
  const text = mark + rest;
  return text.length <= letters ? text : `${rest.slice(0, letters - 1)}…`;
}
