/** The marks of what changed by more than noise, which the table and the flame graph share. */
import type { CostChange, CostDiff, Diff, ShareDiff, Shift } from "../../api/types";
import type { Frame } from "../../flame/frame";

export const MARK_KEYS = {
  cost: "▲▼ cause · △▽ inherited · ↔ moved",
  share: "▲▼ more than noise",
};

/** An arrow for a change of share that is more than noise. */
export function arrow({ significant, change }: Shift): string {
  return significant && change ? (change > 0 ? "▲ " : "▼ ") : "";
}

export const gotWorse = ({ cost }: CostChange) => (cost.excess ?? 0) > 0;

export function costMark(change: CostChange): string {
  if (change.moved) return "↔ ";
  if (change.significant) return gotWorse(change) ? "▲ " : "▼ ";
  if (change.cause !== null) return gotWorse(change) ? "△ " : "▽ ";
  return "";
}

function shareBadges({ changes }: ShareDiff) {
  const shifts = new Map(changes.map(({ name, total }) => [name, total]));
  return ({ name, sides: [before, after] }: Frame) => {
    const shift = shifts.get(name);
    return shift?.change && shift.change * (after - before) > 0 ? arrow(shift) : "";
  };
}

function costBadges({ changes, common_ratio }: CostDiff) {
  const named = new Map(changes.map((change) => [change.name, change]));
  return ({ name, sides: [before, after] }: Frame) => {
    const change = named.get(name);
    if (!change) return "";
    const excess = after - before * (common_ratio ?? 1);
    return excess * (change.cost.excess ?? 0) > 0 ? costMark(change) : "";
  };
}

/** The test is of a function as a whole, so a frame of it that did not go its way has no mark. */
export function badgesOf(diff: Diff): (frame: Frame) => string {
  return diff.basis === "cost" ? costBadges(diff) : shareBadges(diff);
}
