/**
 * Frame colours. Every distinction that carries meaning is orange against blue, or coloured
 * against grey, which holds for each common kind of colour blindness. Languages have the hues
 * between those two, and a frame's name tells its language too.
 */
import type { Theme } from "../state/theme";
import type { Matcher } from "../text/search";
import type { Frame } from "./frame";

type Hsl = readonly [hue: number, saturation: number, lightness: number];

const PALETTES = {
  light: {
    user: [32, 92, 72],
    kernel: [208, 72, 77],
    jit: [172, 48, 60],
    python: [128, 42, 66],
    ruby: [350, 70, 80],
    php: [245, 55, 82],
    java: [310, 40, 78],
    js: [62, 58, 62],
    process: [220, 14, 84],
    marker: [220, 6, 90],
    quiet: [220, 12, 91],
    found: [275, 75, 78],
    more: [22, 95, 62],
    less: [210, 85, 64],
  },
  dark: {
    user: [24, 62, 37],
    kernel: [210, 52, 38],
    jit: [172, 50, 25],
    python: [128, 38, 27],
    ruby: [350, 48, 38],
    php: [245, 38, 45],
    java: [310, 34, 36],
    js: [62, 55, 23],
    process: [220, 12, 30],
    marker: [220, 6, 24],
    quiet: [220, 12, 21],
    found: [275, 55, 50],
    more: [22, 88, 40],
    less: [210, 80, 42],
  },
} satisfies Record<Theme, Record<string, Hsl>>;

export type Swatch = keyof typeof PALETTES.light;

export const LANGUAGES: [Swatch, string][] = [
  ["python", "Python"],
  ["java", "Java"],
  ["js", "JavaScript"],
  ["ruby", "Ruby"],
  ["php", "PHP"],
];

const css = ([hue, saturation, lightness]: Hsl) => `hsl(${hue} ${saturation}% ${lightness}%)`;

export const swatch = (theme: Theme, name: Swatch) => css(PALETTES[theme][name]);

/** From -1 to 1, and the same for a name wherever it appears. */
function jitter(name: string): number {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1);
  return hash / 2 ** 31;
}

function byKind(theme: Theme, { kind, name }: Frame): string {
  if (kind === "process" || kind === "marker") return swatch(theme, kind);
  const palette = PALETTES[theme];
  const [hue, saturation, lightness] = kind in palette ? palette[kind as Swatch] : palette.user;
  const shift = jitter(name);
  return css([hue + 9 * shift, saturation, lightness + (theme === "light" ? 4 : -3) * shift]);
}

/** A cost or a share that doubled or halved gets the full colour. */
function byChange(theme: Theme, { sides: [before, after] }: Frame): string {
  const strength = Math.min(1, (2 * Math.abs(after - before)) / Math.max(after, before));
  if (strength < 0.04) return swatch(theme, "quiet");
  const [hue, saturation, lightness] = PALETTES[theme][after > before ? "more" : "less"];
  const rest = PALETTES[theme].quiet[2];
  return css([hue, saturation * strength ** 0.4, rest + (lightness - rest) * strength]);
}

export function frameColour(theme: Theme, frame: Frame, matches: Matcher | null): string {
  if (matches) return swatch(theme, matches(frame.name) ? "found" : "quiet");
  return frame.tree.base ? byChange(theme, frame) : byKind(theme, frame);
}
