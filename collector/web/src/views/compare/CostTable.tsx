/** The functions whose cost changed: each cause, and under it those that only inherit its change. */
import { useMemo } from "preact/hooks";
import type { CostChange, CostDiff } from "../../api/types";
import { Table, type Column } from "../../controls/Table";
import type { View } from "../../state/view";
import { plural, times } from "../../text/quantity";
import { visible } from "../../text/visible";
import { useFunctionTable } from "../profile/Functions";
import { describeInterval, figure, unitOf } from "./costs";
import { costMark, gotWorse } from "./marks";

/** So that the callers of one deep cause do not push the next cause out of sight. */
const MOST_INHERITORS = 4;
/** In pixels: the mark before an inheritor's name, and its gap. */
const INDENT = 20;

function byCause(changes: CostChange[], all: boolean, most: number): CostChange[] {
  const inheritors = changes.filter(({ cause }) => cause !== null);
  return changes.flatMap((change) => {
    if (change.cause !== null) return [];
    if (!change.significant) return all || change.moved ? [change] : [];
    return [change, ...inheritors.filter(({ cause }) => cause === change.name).slice(0, most)];
  });
}

function verdictOf(change: CostChange): [word: string, reason: string] {
  const { moved, moved_with, cause, significant, cost } = change;
  if (moved) return ["moved", `Renamed or inlined. The other end is ${moved_with ?? "unknown"}`];
  if (cause !== null) return ["inherited", `It only inherits the change in ${cause}`];
  if (cost.p === null) return ["not tested", "It has too little data, or is not a function"];
  const p = `p = ${cost.p.toPrecision(2)}`;
  if (!significant) return ["not clear", `It does not stand out from most functions; ${p}`];
  return [gotWorse(change) ? "worse" : "better", `It stands out from most functions; ${p}`];
}

function Verdict({ change }: { change: CostChange }) {
  const [word, reason] = verdictOf(change);
  const tone = change.significant ? (gotWorse(change) ? "more" : "less") : "aside";
  return (
    <span class={tone} title={visible(reason)}>
      {costMark(change)}
      {word}
    </span>
  );
}

function columnsOf(diff: CostDiff): Column<CostChange>[] {
  const side = (key: "base" | "value", title: string, where: string): Column<CostChange> => ({
    key,
    title,
    hint: `Its cost in the ${where}, ${unitOf(diff)}`,
    width: "72px",
    numeric: true,
    value: ({ cost }) => cost[key],
    cell: ({ cost }) => figure(diff, cost[key]),
  });
  return [
    {
      key: "excess",
      title: "Change",
      hint: "Against the factor by which most functions moved. It sorts by the cost beyond that",
      width: "96px",
      numeric: true,
      value: ({ cost }) => cost.excess,
      cell: (change) => <Verdict change={change} />,
    },
    {
      key: "measure",
      title: "Of",
      hint: "Self is the function's own code, and total adds all that it calls",
      width: "48px",
      value: ({ measure }) => measure,
      cell: ({ measure }) => <span class="aside">{measure}</span>,
    },
    side("base", "Was", "baseline"),
    side("value", "Is", "selection"),
    {
      key: "ratio",
      title: "Ratio",
      width: "62px",
      numeric: true,
      value: ({ cost }) => (cost.base === 0 && cost.value ? Number.MAX_VALUE : cost.ratio),
      cell: ({ cost }) => (
        <span title={describeInterval(cost)}>
          {cost.base === 0 && cost.value ? "new" : times(cost.ratio)}
        </span>
      ),
    },
  ];
}

function emptyText(view: View, { total_cost }: CostDiff): string {
  if (view.search) return "No change matches the search.";
  return total_cost.significant
    ? "The whole changed, but no function moved apart from the rest."
    : "No change is beyond doubt.";
}

export function CostTable({ view, diff, all }: { view: View; diff: CostDiff; all: boolean }) {
  const most = all || view.search ? Infinity : MOST_INHERITORS;
  const listed = useMemo(() => byCause(diff.changes, all, most), [diff, all, most]);
  const figures = useMemo(() => columnsOf(diff), [diff]);
  const { columns, onWidth, ...table } = useFunctionTable(view, listed, figures);
  // A sort or a search parts a function from its cause, so the row above it may be another.
  const grouped = !view.search && !columns.some(({ key }) => key === view.sort.replace(/^-/, ""));
  const names: Column<CostChange> = {
    ...columns[0],
    cell: (change) => (
      <>
        {grouped && change.cause !== null && <span class="inheritor">└</span>}
        {columns[0].cell(change)}
      </>
    ),
  };
  const inheritors = (rows: CostChange[]) => rows.filter(({ cause }) => cause !== null).length;
  const hidden = inheritors(diff.changes) - inheritors(listed);
  return (
    <>
      <Table
        {...table}
        columns={[names, ...figures]}
        onWidth={(width) => onWidth(width && width - INDENT)}
        label="Changes"
        sort={view.sort}
        maxRows={19}
        empty={emptyText(view, diff)}
      />
      {listed.length > 0 && (
        <p class="footing">
          Costs are {unitOf(diff)}.
          {hidden > 0 && ` Choose All for ${plural(hidden, "more inherited change")}.`}
        </p>
      )}
    </>
  );
}
