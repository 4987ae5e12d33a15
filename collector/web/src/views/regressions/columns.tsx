import type { Regression } from "../../api/types";
import { Link } from "../../controls/Link";
import { Name } from "../../controls/Name";
import type { Column } from "../../controls/Table";
import type { View } from "../../state/view";
import { count, duration, percent } from "../../text/quantity";
import { moment, unixSeconds } from "../../text/time";
import { visible } from "../../text/visible";
import { diffOf } from "./diffOf";

/** As many digits of a build ID as tell two apart. */
const BUILD_ID_DIGITS = 8;

export const serviceOf = ({ labels }: Regression) => labels.service_name;

/** Such as "version 1.4 → 1.5", the version first. Empty if the scan saw no change. */
function releaseOf({ changed: { service_version, build_id } }: Regression, digits?: number) {
  const step = (what: string, values: (string | null)[], length?: number) =>
    `${what} ${values.map((value) => (value ? value.slice(0, length) : "(none)")).join(" → ")}`;
  const steps = [
    service_version && step("version", [service_version.before, service_version.after]),
    build_id && step("build", [build_id.before, build_id.after], digits),
  ];
  return visible(steps.filter(Boolean).join(", "));
}

export function columnsOf(view: View, unit: string): Column<Regression>[] {
  const side = (key: "before" | "after", title: string): Column<Regression> => ({
    key,
    title,
    hint: `Its cost ${key} the step, in ${unit} over all hosts, at the traffic that came after`,
    width: "72px",
    numeric: true,
    value: (row) => row[key],
    cell: (row) => count(row[key]),
  });
  return [
    {
      key: "service",
      title: "Service",
      width: "minmax(96px, 0.6fr)",
      value: serviceOf,
      cell: (row) =>
        serviceOf(row) ? <Name text={serviceOf(row)} /> : <span class="aside">In no service</span>,
    },
    {
      key: "name",
      title: "Function",
      width: "minmax(140px, 1.2fr)",
      value: (row) => row.function,
      cell: (row) => (
        <>
          <Name text={row.function} kind={row.kind} />
          {row.measure === "total" && <span class="aside">with callees</span>}
        </>
      ),
    },
    {
      key: "time",
      title: "When",
      width: "180px",
      value: ({ time }) => unixSeconds(time),
      cell: ({ time, time_error_ns }) => (
        <span>
          {moment(unixSeconds(time))} <small>±{duration(time_error_ns)}</small>
        </span>
      ),
    },
    {
      key: "change",
      title: unit === "cores" ? "Cores added" : "Added",
      hint: `What the step costs, in ${unit} over all hosts`,
      width: "104px",
      numeric: true,
      value: ({ change }) => change,
      cell: ({ change }) => <span class="more">+{count(change)}</span>,
    },
    side("before", "Was"),
    side("after", "Is"),
    {
      key: "share",
      title: "Of service",
      hint: "The step as a share of what the service would cost without it",
      width: "88px",
      numeric: true,
      value: ({ share }) => share,
      cell: ({ share }) => percent(share),
    },
    {
      key: "release",
      title: "Release at that time",
      hint: "Whether service_version or build_id changed then",
      width: "minmax(140px, 1.2fr)",
      value: (row) => releaseOf(row) || null,
      cell: (row) =>
        releaseOf(row) ? (
          <span class="cut" title={releaseOf(row)}>
            {releaseOf(row, BUILD_ID_DIGITS)}
          </span>
        ) : (
          <span class="aside">None seen</span>
        ),
    },
    {
      key: "diff",
      title: "Diff",
      width: "96px",
      value: () => null,
      // The row leads there too, which must not happen when the link is opened in a new tab.
      cell: (row) => (
        <span onClick={(event) => event.stopPropagation()}>
          <Link to={diffOf(view, row)}>See the diff</Link>
        </span>
      ),
    },
  ];
}
