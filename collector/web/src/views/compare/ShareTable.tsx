/** Which functions changed their share, and whether by more than noise. */
import { useMemo } from "preact/hooks";
import type { Change, ShareDiff, Shift } from "../../api/types";
import { Table, type Column } from "../../controls/Table";
import type { View } from "../../state/view";
import { percent, points } from "../../text/quantity";
import { useFunctionTable } from "../profile/Functions";
import { arrow } from "./marks";

function Shifted({ shift }: { shift: Shift }) {
  const { change, interval, p } = shift;
  const tone = arrow(shift) ? ((change ?? 0) > 0 ? "more" : "less") : "aside";
  const test =
    interval && p !== null
      ? `interval ${interval.map(points).join(" to ")}, p = ${p.toPrecision(2)}`
      : "not tested";
  return (
    <span
      class={tone}
      title={`${percent(shift.base_share, 2)} to ${percent(shift.share, 2)}; ${test}`}
    >
      {arrow(shift)}
      {points(change)}
    </span>
  );
}

function shareColumn(key: "base_share" | "share", title: string, hint: string): Column<Change> {
  const value = ({ self }: Change) => self[key];
  return {
    key,
    title,
    hint,
    width: "76px",
    numeric: true,
    value,
    cell: (row) => percent(value(row)),
  };
}

function changeColumn(key: "self" | "total", title: string): Column<Change> {
  return {
    key,
    title,
    hint: `The change in its ${key} share, in percentage points`,
    width: "88px",
    numeric: true,
    value: (row) => row[key].change,
    cell: (row) => <Shifted shift={row[key]} />,
  };
}

const COLUMNS = [
  shareColumn("base_share", "Self was", "Its self share in the baseline"),
  shareColumn("share", "Self is", "Its self share in the selection"),
  changeColumn("self", "Δ self"),
  changeColumn("total", "Δ total"),
];

export function ShareTable({ view, diff, all }: { view: View; diff: ShareDiff; all: boolean }) {
  const listed = useMemo(() => diff.changes.filter((row) => all || row.significant), [diff, all]);
  return (
    <Table
      {...useFunctionTable(view, listed, COLUMNS)}
      label="Changes"
      sort={view.sort}
      maxRows={19}
      empty={view.search ? "No change matches the search." : "No change is beyond doubt."}
    />
  );
}
