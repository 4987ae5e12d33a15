/** What the chosen function costs at each of its source lines, or why that is not known. */
import { useState } from "preact/hooks";
import { query } from "../../api/call";
import type { FunctionLines, LineCost, LineGap } from "../../api/lines";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Command } from "../../controls/Command";
import { Meter } from "../../controls/Meter";
import { Name } from "../../controls/Name";
import { Loaded } from "../../controls/States";
import { Table, type Column } from "../../controls/Table";
import type { View } from "../../state/view";
import { worded } from "../../text/messages";
import { amount, percent } from "../../text/quantity";
import { visible } from "../../text/visible";

const MAX_LINES = "1000";
const BUILD_ID_DIGITS = 12;

type Place = Pick<LineCost["inlined"][number], "source_file" | "line">;

const fullPlace = ({ source_file: file, line }: Place) => `${file ?? "?"}:${line ?? "?"}`;
const shortPlace = (place: Place) => fullPlace(place).replace(/^.*\//, "");

function Inlined({ row, unit }: { row: LineCost; unit: string }) {
  if (!row.inlined.length) return null;
  const [first] = row.inlined;
  const all = row.inlined.map((one) =>
    visible(`${amount(one.self, unit)} in ${one.name} ${fullPlace(one)}`),
  );
  return (
    <span class="cut aside" title={all.join("\n")}>
      {visible(`${shortPlace(first)} ${first.name}`)}
    </span>
  );
}

function columnsOf({ unit, lines }: FunctionLines): Column<LineCost>[] {
  const share = (key: "self" | "total", title: string, hint: string): Column<LineCost> => ({
    key,
    title,
    hint,
    width: "150px",
    numeric: true,
    value: (row) => row[key],
    cell: (row) => (
      <Meter share={row[`${key}_share`]}>
        <small>{amount(row[key], unit)}</small> {percent(row[`${key}_share`])}
      </Meter>
    ),
  });
  const place: Column<LineCost> = {
    key: "line",
    title: "Line",
    width: "minmax(120px, 1fr)",
    value: fullPlace,
    cell: (row) => <Name text={fullPlace(row)} label={visible(shortPlace(row))} />,
  };
  const inlined: Column<LineCost> = {
    key: "inlined",
    title: "Inlined here",
    hint: "The hottest line of the code that the compiler inlined at this one",
    width: "minmax(120px, 1fr)",
    value: (row) => row.inlined[0]?.name ?? null,
    cell: (row) => <Inlined row={row} unit={unit} />,
  };
  return [
    place,
    ...(lines.some((row) => row.inlined.length) ? [inlined] : []),
    share("self", "Self", "At this line, as a share of the function's total"),
    share("total", "Total", "At this line and in all that it calls"),
  ];
}

function upload(): string {
  const address = new URL("v1/symbols", location.href).href;
  return `curl -sS -H "Authorization: Bearer $TALLY_ADMIN_TOKEN" -T FILE '${address}'`;
}

function Gap({ gap, isAll }: { gap: LineGap; isAll: boolean }) {
  const build = gap.build_id && ` (build ${gap.build_id.slice(0, BUILD_ID_DIGITS)})`;
  const where = gap.file ? visible(` in ${gap.file}${build ?? ""}`) : "";
  const ofRange = gap.reason === "expired" || gap.reason === "too_large";
  return (
    <p role="note">
      <strong>
        {isAll ? "No lines" : `${percent(gap.total_share)} has no line`}
        {ofRange ? " for this range" : where}.
      </strong>{" "}
      {worded(gap.message)}. {gap.advice && `${worded(gap.advice)}.`}
    </p>
  );
}

function Answered({ answer }: { answer: FunctionLines }) {
  const [sort, setSort] = useState("-total");
  const { lines, without_lines: all, build_ids: builds, other_lines: others } = answer;
  // What is wrong with the range is the same for every file.
  const ofRange = all.find(({ reason }) => reason === "expired" || reason === "too_large");
  const gaps = ofRange ? [ofRange] : all;
  if (!answer.function) return <p class="aside">No stack in the selection holds it.</p>;
  return (
    <>
      {lines.length > 0 && (
        <Table
          label="Lines"
          columns={columnsOf(answer)}
          rows={lines}
          sort={sort}
          onSort={setSort}
          maxRows={8}
          empty=""
        />
      )}
      {others > 0 && <p class="aside">The {others} lightest lines are left out.</p>}
      {builds.length > 1 && (
        <p class="caution">
          These lines are from {builds.length} builds, whose sources may differ. Filter by build_id
          to see one.
        </p>
      )}
      {gaps.map((gap, i) => (
        <Gap key={i} gap={gap} isAll={!lines.length && gaps.length === 1} />
      ))}
      {gaps.some(({ reason }) => reason === "no_symbols" || reason === "no_debug_info") && (
        <Command text={upload()} />
      )}
    </>
  );
}

export function Lines({ view }: { view: View }) {
  const { function: name, value, frames, focus, ignore } = view;
  const parameters = { function: name, value, frames, focus, ignore, limit: MAX_LINES };
  const asked = useAnswer<FunctionLines>(query("lines", view, parameters), refreshMs(view));
  return (
    <>
      <h3>Lines</h3>
      <Loaded asked={asked}>{(answer) => <Answered answer={answer} />}</Loaded>
    </>
  );
}
