import type { ComponentChildren } from "preact";
import { go } from "../state/location";
import type { View } from "../state/view";
import { withLabels } from "../text/selector";
import { visible } from "../text/visible";
import type { Labels } from "../api/types";
import { STRETCHES, type Chart } from "./plot";
import { isSelectable } from "./series";

/** The marked stretches that a chart has. */
export function StretchKey({ chart }: { chart: Chart }) {
  const present = Object.entries(STRETCHES).filter(([kind]) =>
    chart.stretches.some((stretch) => stretch === kind),
  );
  return (
    <span class="legend">
      {present.map(([kind, title]) => (
        <span key={kind}>
          <i class={`swatch stretch-${kind}`} /> {title}
        </span>
      ))}
    </span>
  );
}

interface Props {
  view: View;
  entries: { label: string; colour: string; labels: Labels; note?: ComponentChildren }[];
}

/** The series of a chart that is split by a label. Choosing one filters the page to it. */
export function Legend({ view, entries }: Props) {
  return (
    <div class="legend">
      {entries.map(({ label, colour, labels, note }) => (
        <button
          key={label}
          class="quiet"
          title="Show only this"
          disabled={!isSelectable(labels)}
          onClick={() => go({ match: withLabels(view.match, labels), zoom: [] })}
        >
          <i class="swatch" style={{ background: `var(--${colour})` }} />
          <span class="name">{visible(label)}</span> <b>{note}</b>
        </button>
      ))}
    </div>
  );
}
