import type { Series } from "../api/types";

const HEIGHT = 18;

/** A trend small enough for a table's cell. It starts from zero, and a gap stays a gap. */
export function Sparkline({ label, values }: { label: string; values: Series }) {
  const most = Math.max(...values.map((value) => value ?? 0)) || 1;
  const y = (value: number) => (HEIGHT - 1 - ((HEIGHT - 2) * value) / most).toFixed(1);
  const path = values.map((value, i) => {
    if (value === null) return "";
    return `${(values[i - 1] ?? null) === null ? "M" : "L"}${i} ${y(value)}h1`;
  });
  return (
    <svg
      class="sparkline"
      role="img"
      aria-label={label}
      viewBox={`0 0 ${values.length} ${HEIGHT}`}
      preserveAspectRatio="none"
    >
      <path d={path.join("")} />
    </svg>
  );
}
