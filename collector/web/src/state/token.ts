/** The bearer token. It is kept for this tab only, and never in the address or a copied command. */
import { Signal } from "./signal";

const KEY = "tally-token";

export const token = new Signal(sessionStorage.getItem(KEY) ?? "");

export function setToken(value: string): void {
  sessionStorage.setItem(KEY, value.trim());
  token.set(value.trim());
}
