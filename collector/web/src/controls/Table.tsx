/** A sortable table that keeps only the rows in view in the document. */
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useWidth } from "./size";

export interface Column<Row> {
  key: string;
  title: string;
  hint?: string;
  /** A CSS grid track. */
  width: string;
  numeric?: boolean;
  /** What it sorts by. Null is unknown, and goes last in either direction. */
  value: (row: Row) => number | string | null;
  cell: (row: Row) => ComponentChildren;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  /** A column's key, after "-" for descending. Any other text keeps the rows as given. */
  sort: string;
  onSort: (sort: string) => void;
  maxRows: number;
  onChoose?: (row: Row) => void;
  isChosen?: (row: Row) => boolean;
  empty: string;
  /** Told how wide the first column is, in pixels. */
  onWidth?: (width: number) => void;
}

const ROW_HEIGHT = 30;
const SPARE_ROWS = 6;
export const collator = new Intl.Collator("en", { numeric: true });

function sorted<Row>(rows: Row[], column: Column<Row> | undefined, sign: number): Row[] {
  if (!column) return rows;
  const keyed = rows.map((row) => ({ row, key: column.value(row) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return sign * (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));
  });
  return keyed.map(({ row }) => row);
}

interface HeadingProps<Row> extends Pick<Props<Row>, "sort" | "onSort" | "onWidth"> {
  column: Column<Row>;
}

function Heading<Row>({ onWidth, ...props }: HeadingProps<Row>) {
  const { key, title, hint, numeric } = props.column;
  const cell = useRef<HTMLDivElement>(null);
  const width = useWidth(cell);
  useLayoutEffect(() => onWidth?.(width), [width, onWidth]);
  const [first, second] = numeric ? [`-${key}`, key] : [key, `-${key}`];
  const order = props.sort === key ? "ascending" : props.sort === `-${key}` ? "descending" : "none";
  return (
    <div ref={cell} role="columnheader" aria-sort={order} class={numeric ? "numeric" : ""}>
      <button title={hint} onClick={() => props.onSort(props.sort === first ? second : first)}>
        {title}
      </button>
    </div>
  );
}

export function Table<Row>(props: Props<Row>) {
  const { columns, sort, maxRows } = props;
  const viewport = useRef<HTMLDivElement>(null);
  const [scrolled, setScrolled] = useState(0);
  const [cursor, setCursor] = useState(-1);
  const sortColumn = columns.find(({ key }) => key === sort.replace(/^-/, ""));
  const sign = sort.startsWith("-") ? -1 : 1;
  const rows = useMemo(() => sorted(props.rows, sortColumn, sign), [props.rows, sortColumn, sign]);

  const topRow = Math.min(Math.floor(scrolled / ROW_HEIGHT), rows.length - maxRows);
  const first = Math.max(0, topRow - SPARE_ROWS);
  const shown = rows.slice(first, first + maxRows + 2 * SPARE_ROWS);
  const rowId = (index: number) => `${props.label.replace(/\W/g, "-")}-${index}`;

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.target !== viewport.current) return;
    const steps: Partial<Record<string, number>> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: maxRows,
      PageUp: -maxRows,
      End: rows.length,
      Home: -rows.length,
    };
    const step = steps[event.key];
    if (event.key === "Enter" && cursor in rows) props.onChoose?.(rows[cursor]);
    if (step === undefined) return;
    event.preventDefault();
    const next = Math.max(0, Math.min(rows.length - 1, cursor + step));
    const lowest = (next + 1 - maxRows) * ROW_HEIGHT;
    viewport.current?.scrollTo({ top: Math.min(next * ROW_HEIGHT, Math.max(scrolled, lowest)) });
    setCursor(next);
  };

  return (
    <div
      class={props.onChoose ? "table" : "table inert"}
      ref={viewport}
      role="grid"
      tabIndex={0}
      aria-label={props.label}
      aria-rowcount={rows.length + 1}
      aria-activedescendant={cursor in rows ? rowId(cursor) : undefined}
      style={{
        maxHeight: (maxRows + 1) * ROW_HEIGHT,
        "--columns": columns.map(({ width }) => width).join(" "),
        "--row-height": `${ROW_HEIGHT}px`,
      }}
      onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}
      onKeyDown={onKeyDown}
    >
      <div role="row" class="headings" aria-rowindex={1}>
        {columns.map((column, i) => (
          <Heading
            key={column.key}
            column={column}
            sort={sort}
            onSort={props.onSort}
            onWidth={i ? undefined : props.onWidth}
          />
        ))}
      </div>
      <div
        role="rowgroup"
        style={{ height: rows.length * ROW_HEIGHT, paddingTop: first * ROW_HEIGHT }}
      >
        {shown.map((row, i) => (
          <div
            role="row"
            key={first + i}
            id={rowId(first + i)}
            class={first + i === cursor ? "cursor" : ""}
            aria-rowindex={first + i + 2}
            aria-selected={props.isChosen?.(row)}
            onClick={() => props.onChoose?.(row)}
          >
            {columns.map(({ key, numeric, cell }) => (
              <div role="gridcell" key={key} class={numeric ? "numeric" : ""}>
                {cell(row)}
              </div>
            ))}
          </div>
        ))}
      </div>
      {rows.length === 0 && <p class="aside">{props.empty}</p>}
    </div>
  );
}
