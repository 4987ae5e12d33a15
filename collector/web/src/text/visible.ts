/** Control characters, and those that reorder the text around them. */
const INVISIBLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Foreign text on one line. What would not show becomes \xNN, as in the collector's own formats. */
export function visible(text: string): string {
  return text.replace(INVISIBLE, (character) =>
    encodeURIComponent(character).toLowerCase().replaceAll("%", "\\x"),
  );
}
