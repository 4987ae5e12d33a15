import { Sparkline } from "../../charts/Sparkline";
import { Name } from "../../controls/Name";
import type { Column } from "../../controls/Table";
import { bytes, count, percent } from "../../text/quantity";
import type { Account, Service } from "./services";

function figure(
  key: Account,
  title: string,
  hint: string,
  format: (value: number | null) => string,
): Column<Service> {
  return {
    key,
    title,
    hint,
    width: "minmax(132px, 1fr)",
    numeric: true,
    value: (service) => service[key].mean,
    cell: ({ [key]: { mean, trend } }) => (
      <>
        {trend.some(Boolean) && <Sparkline label={`${title} over the range`} values={trend} />}
        <span class="figure">{format(mean)}</span>
      </>
    ),
  };
}

const stalled = (what: string) =>
  `The share of the time in which some of its threads waited for ${what}, summed over its cgroups and hosts`;

export const COLUMNS: Column<Service>[] = [
  {
    key: "name",
    title: "Service",
    width: "minmax(150px, 1.5fr)",
    value: ({ name }) => name,
    cell: ({ name }) => (name ? <Name text={name} /> : <span class="aside">In no service</span>),
  },
  figure("cpu", "CPU", "Cores, over all its hosts", (cores) => cores?.toFixed(2) ?? count(null)),
  figure(
    "throttled",
    "Throttled",
    "The share of the time that its CPU quota held it back, summed over its CPUs and hosts",
    percent,
  ),
  figure("cpuPressure", "CPU pressure", stalled("a CPU"), percent),
  figure("ioPressure", "I/O pressure", stalled("I/O"), percent),
  figure("memoryPressure", "Memory pressure", stalled("memory"), percent),
  figure("memory", "Memory", "Its working set, over all its hosts", bytes),
  {
    key: "ipc",
    title: "IPC",
    hint: "Instructions per cycle. Agents count it for their busiest services with service-counters",
    width: "64px",
    numeric: true,
    value: ({ ipc }) => ipc,
    cell: ({ ipc }) => count(ipc),
  },
];
