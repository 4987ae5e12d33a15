import type { Host } from "../../api/types";
import { Badge } from "../../controls/Badge";
import { Meter } from "../../controls/Meter";
import { Name } from "../../controls/Name";
import type { Column } from "../../controls/Table";
import { findingTitle } from "../../text/messages";
import { bytes, percent, UNKNOWN, whole } from "../../text/quantity";
import { age, unixSeconds } from "../../text/time";
import { visible } from "../../text/visible";

export const labelsOf = ({ labels }: Host) =>
  Object.entries(labels)
    .map((label) => label.join("="))
    .join(" ");

/** Higher for a host that more needs a look. Among those of one rank, more lost is worse. */
export function concern({ state, verdict, lost_share }: Host): number {
  const ranks = [
    state !== "live",
    verdict === "degraded",
    verdict === "suspect",
    state === "silent",
  ];
  return 2 * (ranks.lastIndexOf(true) + 1) + (lost_share ?? 0);
}

function figure(
  key: "cpus" | "load" | "coverage" | "lost_share" | "agent_cpu" | "agent_rss_bytes",
  title: string,
  hint: string,
  cell: (value: number | null) => ReturnType<Column<Host>["cell"]>,
): Column<Host> {
  const value = (host: Host) => host[key];
  const width = `${Math.max(68, 10 * title.length + 14)}px`;
  return { key, title, hint, width, numeric: true, value, cell: (host) => cell(value(host)) };
}

const metered = (share: number | null) => <Meter share={share}>{percent(share)}</Meter>;
const contact = ({ last_contact }: Host) => (last_contact ? unixSeconds(last_contact) : null);

/** `now` is by the collector's clock, as each contact is. */
export const columnsAt = (now: number): Column<Host>[] => [
  {
    key: "host",
    title: "Host",
    width: "minmax(130px, 1fr)",
    value: ({ host }) => host,
    cell: ({ host, namesake, id }) => (
      <Name text={namesake ? `${host} (${id.slice(0, 6)})` : host} />
    ),
  },
  {
    key: "state",
    title: "State",
    width: "96px",
    value: ({ state }) => state,
    cell: ({ state }) => <Badge state={state} />,
  },
  {
    key: "verdict",
    title: "Verdict",
    width: "minmax(200px, 1.5fr)",
    value: (host) => (host.verdict ? -concern(host) : null),
    cell: ({ verdict, findings }) => (
      <>
        {verdict ? <Badge state={verdict} /> : <span title="No data in this range">{UNKNOWN}</span>}
        <span class="aside cut" title={findings?.map(findingTitle).join(", ")}>
          {findings?.map(findingTitle).join(", ")}
        </span>
      </>
    ),
  },
  figure("lost_share", "Lost", "The share of its samples that was lost or dropped", percent),
  {
    key: "contact",
    title: "Last contact",
    width: "116px",
    numeric: true,
    value: contact,
    cell: (host) => {
      const time = contact(host);
      const since = time === null ? UNKNOWN : age(now - time);
      return <span title={host.last_contact ?? "Unknown"}>{since}</span>;
    },
  },
  figure("cpus", "CPUs", "Online CPUs", whole),
  figure("load", "Load", "The busy share of all its CPUs over the range", metered),
  figure("coverage", "Coverage", "The share of the range for which it sent data", metered),
  figure("agent_cpu", "Agent CPU", "What the agent used, of one core", (used) => percent(used, 2)),
  figure("agent_rss_bytes", "Agent RSS", "The agent's peak resident memory", bytes),
  {
    key: "labels",
    title: "Labels",
    width: "minmax(120px, 1.2fr)",
    value: labelsOf,
    cell: (host) => {
      const about = [labelsOf(host), host.kernel, host.arch, host.agent_version].filter(Boolean);
      return (
        <span class="aside cut" title={about.map((text) => visible(String(text))).join("\n")}>
          {visible(labelsOf(host))}
        </span>
      );
    },
  },
];
