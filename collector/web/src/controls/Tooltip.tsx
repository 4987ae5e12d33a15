import type { ComponentChildren } from "preact";

const GAP = 14;

/** Floats beside a point of the window, on whichever side has more room. */
export function Tooltip({ x, y, children }: { x: number; y: number; children: ComponentChildren }) {
  const { clientWidth, clientHeight } = document.documentElement;
  const across = x < clientWidth / 2 ? { left: x + GAP } : { right: clientWidth - x + GAP };
  const down = y < clientHeight * 0.7 ? { top: y + GAP } : { bottom: clientHeight - y + GAP };
  return (
    <div class="tooltip" role="tooltip" style={{ ...across, ...down }}>
      {children}
    </div>
  );
}
