/** The top functions, each share with the margin that sampling leaves it. */
import { useMemo, useState } from "preact/hooks";
import type { FunctionRow, Interval, Profile, Ratios } from "../../api/types";
import { Meter } from "../../controls/Meter";
import { Name } from "../../controls/Name";
import { Table, type Column } from "../../controls/Table";
import { go } from "../../state/location";
import type { View } from "../../state/view";
import { fittedApart } from "../../text/fitted";
import { amount, count, extent, percent } from "../../text/quantity";
import { matcher } from "../../text/search";
import { visible } from "../../text/visible";
import { inspection } from "./inspection";

/** In pixels: a letter of a name, and a cell's padding with the mark of the name's kind. */
const LETTER_WIDTH = 7.3;
const NAME_MARGINS = 26;

interface Named {
  name: string;
  kind: string;
}

/** What every table of functions has: names that fit, the search, and what choosing a row does. */
export function useFunctionTable<Row extends Named>(view: View, all: Row[], others: Column<Row>[]) {
  const [width, setWidth] = useState(0);
  const letters = width ? Math.floor((width - NAME_MARGINS) / LETTER_WIDTH) : Infinity;
  const columns = useMemo(() => {
    const fitted = fittedApart(
      all.map(({ name }) => visible(name)),
      letters,
    );
    const labels = new Map(all.map(({ name }, i) => [name, fitted[i]]));
    const names: Column<Row> = {
      key: "name",
      title: view.group === "file" ? "File" : "Function",
      width: "minmax(170px, 1fr)",
      value: ({ name }) => name,
      cell: ({ name, kind }) => <Name text={name} label={labels.get(name)} kind={kind} />,
    };
    return [names, ...others];
  }, [all, others, letters, view.group]);
  const rows = useMemo(() => {
    const matches = matcher(view.search);
    return matches ? all.filter(({ name }) => matches(name)) : all;
  }, [all, view.search]);
  return {
    rows,
    columns,
    onWidth: setWidth,
    onSort: (sort: string) => go({ sort }),
    isChosen: ({ name }: Row) => name === view.function,
    onChoose: (row: Row) =>
      go(row.name === view.function ? { function: "" } : inspection(view, row)),
  };
}

function Share(props: { share: number; interval: Interval | null; weight: string }) {
  const { share, interval, weight } = props;
  const bounds = interval?.map((bound) => percent(bound, 2)).join(" to ");
  const margin = interval && Math.max(share - interval[0], interval[1] - share);
  return (
    <Meter share={share}>
      <span title={bounds ? `${weight}; 95% interval ${bounds}` : weight}>
        {percent(share)}{" "}
        <small>{margin !== null && `±${(Math.ceil(1000 * margin) / 10).toFixed(1)}`}</small>
      </span>
    </Meter>
  );
}

function columnsOf(unit: string): Column<FunctionRow>[] {
  const share = (key: "self" | "total", title: string, hint: string): Column<FunctionRow> => ({
    key,
    title,
    hint,
    width: "116px",
    numeric: true,
    value: (row) => row[key],
    cell: (row) => (
      <Share
        share={row[`${key}_share`]}
        interval={row[`${key}_interval`]}
        weight={amount(row[key], unit)}
      />
    ),
  });
  return [
    share("self", "Self", "In the function itself, with its 95% margin"),
    share("total", "Total", "In the function and all that it calls, with its 95% margin"),
  ];
}

/** What the other events are given per. A clock counts nanoseconds, too small a thing to be per. */
function perOf({ events, unit }: Ratios): { name: string; size: number } {
  const leader = visible(events[0]);
  return unit === "nanoseconds"
    ? { name: `second of ${leader}`, size: 1e9 }
    : { name: leader, size: 1 };
}

/** One column for each event that was read on the leader's samples, such as instructions per cycle. */
function ratioColumns(answer: Ratios): Column<FunctionRow>[] {
  const per = perOf(answer);
  const ratios = new Map(answer.functions.map(({ name, self_ratios }) => [name, self_ratios]));
  const members = answer.events.slice(1).map(visible);
  return members.map((member, i) => {
    const value = ({ name }: FunctionRow) => {
      const ratio = ratios.get(name)?.[i + 1] ?? null;
      return ratio && ratio * per.size;
    };
    return {
      key: `ratio${i}`,
      title: member,
      hint: `${member} per ${per.name}, in the function itself`,
      width: "116px",
      numeric: true,
      value,
      cell: (row) => count(value(row)),
    };
  });
}

export function Functions(props: { view: View; profile: Profile; ratios: Ratios | null }) {
  const { view, profile, ratios } = props;
  const title = view.group === "file" ? "Files" : "Functions";
  const { unit, share_of_whole: share } = profile;
  const columns = useMemo(
    () => [...columnsOf(unit), ...(ratios ? ratioColumns(ratios) : [])],
    [unit, ratios],
  );
  return (
    <section class="card functions">
      <div class="row heading">
        <h2>{title}</h2>
        <span class="aside">
          {extent(profile, unit)}
          {share !== null && share < 1 && `, ${percent(share)} of the unfiltered`}
        </span>
      </div>
      {ratios && <p class="aside verdict">The other events are given per {perOf(ratios).name}.</p>}
      <Table
        {...useFunctionTable(view, profile.functions, columns)}
        label={title}
        sort={view.sort || "-self"}
        maxRows={21}
        empty={`No ${view.group === "file" ? "file" : "function"} matches the search.`}
      />
    </section>
  );
}
