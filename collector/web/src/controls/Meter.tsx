import type { ComponentChildren } from "preact";

/** A figure over a thin bar of its share. An unknown share has no bar at all, not an empty one. */
export function Meter({ share, children }: { share: number | null; children: ComponentChildren }) {
  if (share === null) return <span title="Unknown">{children}</span>;
  return (
    <span class="meter" style={{ "--share": `${Math.min(1, share) * 100}%` }}>
      {children}
    </span>
  );
}
