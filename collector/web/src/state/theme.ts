/** Light or dark: the system's choice until the reader makes one. */
import { Signal } from "./signal";

export type Theme = "light" | "dark";

const KEY = "tally-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function apply(): Theme {
  const chosen = localStorage.getItem(KEY);
  const dark = chosen ? chosen === "dark" : systemIsDark.matches;
  return (document.documentElement.dataset.theme = dark ? "dark" : "light");
}

export const theme = new Signal(apply());
systemIsDark.addEventListener("change", () => theme.set(apply()));

export function toggleTheme(): void {
  localStorage.setItem(KEY, theme.value === "dark" ? "light" : "dark");
  theme.set(apply());
}

/** A style sheet variable, for what is drawn on a canvas. */
export function themeValue(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
