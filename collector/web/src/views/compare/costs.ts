/** A comparison's costs as text. */
import type { Cost, CostDiff } from "../../api/types";
import { WALL_CLOCK } from "../../state/view";
import { amount, count, duration, times } from "../../text/quantity";
import { visible } from "../../text/visible";

const isLoad = ({ cost_unit, per }: CostDiff) => cost_unit === "seconds" && per === "host-second";

/** A cost without its unit, unless it is a time or a size, whose unit varies. */
export function figure(diff: CostDiff, cost: number | null): string {
  if (isLoad(diff)) return count(cost);
  return diff.cost_unit === "seconds" ? duration(cost && cost * 1e9) : amount(cost, diff.cost_unit);
}

/** What follows a figure: "cores per host". */
export function unitOf(diff: CostDiff): string {
  if (isLoad(diff)) return `${diff.event === WALL_CLOCK ? "threads" : "cores"} per host`;
  const counted = diff.cost_unit === "samples" ? "samples" : diff.event;
  const named = diff.cost_unit === "seconds" || diff.cost_unit === "bytes";
  return visible(`${named ? "" : `${counted} `}per ${diff.per}`);
}

export function describeInterval({ interval }: Cost): string {
  return interval ? `95% interval ${interval.map(times).join(" to ")}` : "no interval";
}

/** What a flame graph needs to show its weights as costs. */
export function frameCosts(diff: CostDiff) {
  const perWeight = (diff.unit === "nanoseconds" ? 1e-9 : 1) / diff.exposure;
  return {
    baseScale: diff.base_scale,
    format: (weight: number) => `${figure(diff, weight * perWeight)} ${unitOf(diff)}`,
  };
}
