/** The bearer token. It is kept for this tab only, and never in the address or a copied command. */
import { Signal } from "./signal";

const KEY = "tally-token";
/** No token has a space. */
const SIGNED_OUT = "signed out";

const stored = sessionStorage.getItem(KEY) ?? "";

/**
 * Empty for a reader who has given none. Null after signing out, when the page shows nothing even
 * if the collector would answer this reader without a token.
 */
export const token = new Signal(stored === SIGNED_OUT ? null : stored);

export function signIn(value: string): void {
  sessionStorage.setItem(KEY, value.trim());
  token.set(value.trim());
}

export function signOut(): void {
  sessionStorage.setItem(KEY, SIGNED_OUT);
  token.set(null);
}
