import { amount, percent, points, times } from "../text/quantity";
import { visible } from "../text/visible";
import type { Frame } from "./frame";

export interface Measure {
  unit: string;
  /** The selection's share of all that its hosts sampled, when a filter left some out. */
  shareOfWhole: number | null;
  /** In a comparison of costs, writes a weight of the selection as a cost. */
  cost?: (weight: number) => string;
}

function facts(frame: Frame, focus: Frame, measure: Measure): [string, string][] {
  const { unit, shareOfWhole, cost } = measure;
  const weight = (value: number, share: number) => `${percent(share, 2)} · ${amount(value, unit)}`;
  if (cost) {
    const [before, after] = frame.sides;
    return [
      ["Baseline", cost(before)],
      ["Selection", cost(after)],
      ["Change", before ? times(after / before) : "new"],
    ];
  }
  if (frame.tree.base) {
    return [
      ["Baseline", weight(frame.base, frame.baseShare)],
      ["Selection", weight(frame.total, frame.share)],
      ["Change", `${points(frame.share - frame.baseShare)} points`],
    ];
  }
  const rows: [string, string][] = [["Total", weight(frame.total, frame.share)]];
  const { self } = frame;
  if (self !== null) rows.push(["Self", weight(self, (frame.share * self) / frame.total)]);
  if (focus.share < 1 && frame.depth > focus.depth) {
    rows.push(["Of this view", percent(frame.total / focus.total, 2)]);
  }
  if (shareOfWhole !== null) rows.push(["Unfiltered", percent(frame.share * shareOfWhole, 2)]);
  return rows;
}

/** The figures of one frame. */
export function FrameCard(props: { frame: Frame; focus: Frame; measure: Measure }) {
  return (
    <>
      <div class="name">{visible(props.frame.name)}</div>
      <dl>
        {facts(props.frame, props.focus, props.measure).map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </>
  );
}
