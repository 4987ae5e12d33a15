/** Numbers as people read them. Null is unknown, and is never written as zero. */

export const UNKNOWN = "–";

type Scale = readonly (readonly [size: number, suffix: string])[];

const COUNTS: Scale = [
  [1e18, " E"],
  [1e15, " P"],
  [1e12, " T"],
  [1e9, " G"],
  [1e6, " M"],
  [1e3, " k"],
  [1, ""],
];
const NANOSECONDS: Scale = [
  [365 * 86400e9, " y"],
  [86400e9, " d"],
  [3600e9, " h"],
  [60e9, " min"],
  [1e9, " s"],
  [1e6, " ms"],
  [1e3, " µs"],
  [1, " ns"],
];
const BYTES: Scale = [
  [2 ** 50, " PiB"],
  [2 ** 40, " TiB"],
  [2 ** 30, " GiB"],
  [2 ** 20, " MiB"],
  [2 ** 10, " KiB"],
  [1, " B"],
];

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function scaled(value: number | null, scale: Scale): string {
  if (value === null) return UNKNOWN;
  if (value === 0) return "0";
  const [size, suffix] = scale.find(([size]) => Math.abs(value) >= size) ?? scale[scale.length - 1];
  return threeDigits.format(value / size) + suffix;
}

export const count = (value: number | null) => scaled(value, COUNTS);
export const duration = (ns: number | null) => scaled(ns, NANOSECONDS);
export const bytes = (value: number | null) => scaled(value, BYTES);

/** Every digit, for as long as a double holds them all. */
export function whole(value: number | null): string {
  return value !== null && Number.isSafeInteger(value) ? grouped.format(value) : count(value);
}

export function plural(value: number, noun: string): string {
  return `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function amount(value: number | null, unit: string | null): string {
  if (unit === "bytes") return bytes(value);
  return unit === "nanoseconds" ? duration(value) : count(value);
}

/** Rounding never turns some into none, or nearly all into all. */
export function percent(share: number | null, digits = 1): string {
  if (share === null || !Number.isFinite(share)) return UNKNOWN;
  const step = 10 ** -digits;
  const value = share * 100;
  if (value === 0 || value === 100) return `${value}%`;
  if (value < 0 && value > -step / 2) return "≈0%";
  if (value > 0 && value < step / 2) return `<${step.toFixed(digits)}%`;
  if (value < 100 && value >= 100 - step / 2) return `>${(100 - step).toFixed(digits)}%`;
  return `${value.toFixed(digits)}%`;
}

/** A difference between two shares, in percentage points. */
export function points(change: number | null): string {
  if (change === null || !Number.isFinite(change)) return UNKNOWN;
  const size = Math.abs(change * 100).toFixed(2);
  return Number(size) === 0 ? size : (change < 0 ? "−" : "+") + size;
}

/** A ratio of two costs. */
export function times(ratio: number | null): string {
  if (ratio === null) return UNKNOWN;
  return `×${ratio >= 0.1 && ratio < 10 ? ratio.toFixed(2) : count(ratio)}`;
}

/** A profile's size. A weight that only repeats the samples, as an import's may, is said once. */
export function extent(
  { total, samples }: { total: number; samples: number },
  unit: string,
): string {
  const counted = plural(samples, "sample");
  if (["bytes", "nanoseconds"].includes(unit) && total === samples) return amount(total, unit);
  return total === samples ? counted : `${amount(total, unit)} in ${counted}`;
}
