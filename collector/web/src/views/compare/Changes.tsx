/** Which functions changed their share, and whether by more than noise. */
import { useMemo } from "preact/hooks";
import type { Change, Diff, Shift } from "../../api/types";
import { Segments } from "../../controls/Choice";
import { Table, type Column } from "../../controls/Table";
import { go } from "../../state/location";
import type { View } from "../../state/view";
import { worded } from "../../text/messages";
import { percent, plural, points } from "../../text/quantity";
import { useFunctionTable } from "../profile/Functions";

/** An arrow for a change that is more than noise. */
export function arrow({ significant, change }: Shift): string {
  return significant && change ? (change > 0 ? "▲ " : "▼ ") : "";
}

function Moved({ shift }: { shift: Shift }) {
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
    cell: (row) => <Moved shift={row[key]} />,
  };
}

const COLUMNS = [
  shareColumn("base_share", "Self was", "Its self share in the baseline"),
  shareColumn("share", "Self is", "Its self share in the selection"),
  changeColumn("self", "Δ self"),
  changeColumn("total", "Δ total"),
];

export function Changes({ view, diff: { changes, test } }: { view: View; diff: Diff }) {
  // With too little data for a test nothing is significant, which is not to say unchanged.
  const all = view.changes === "all" || !test.enough;
  const listed = useMemo(() => changes.filter((row) => all || row.significant), [changes, all]);
  return (
    <section class="card functions">
      <div class="row heading">
        <h2>
          {test.enough ? plural(test.significant, "significant change") : "Too little data to test"}
        </h2>
        {test.enough && (
          <Segments
            label="Changes"
            value={view.changes}
            options={[
              ["significant", "Significant"],
              ["all", "All"],
            ]}
            onChange={(next) => go({ changes: next })}
          />
        )}
      </div>
      <p class={test.enough ? "aside verdict" : "caution verdict"}>{worded(test.message)}</p>
      <Table
        {...useFunctionTable(view, listed, COLUMNS)}
        label="Changes"
        sort={view.sort}
        maxRows={19}
        empty={view.search ? "No change matches the search." : "No change is beyond doubt."}
      />
    </section>
  );
}
