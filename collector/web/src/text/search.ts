export type Matcher = (name: string) => boolean;

/**
 * Finds text in names whatever its case; null for an empty search. Names are full of brackets and
 * stars, so a regular expression has to be asked for: /^tcp_/.
 */
export function matcher(search: string): Matcher | null {
  if (search === "") return null;
  const source = /^\/(.+)\/$/s.exec(search)?.[1];
  if (source === undefined) return (name) => name.toLowerCase().includes(search.toLowerCase());
  try {
    const pattern = new RegExp(source, "i");
    return (name) => pattern.test(name);
  } catch {
    return () => false;
  }
}
