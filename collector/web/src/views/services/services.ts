/** The counters' answer, split by service, as one row for each. */
import type { Counters, CounterSeries, Series } from "../../api/types";
import { isRest } from "../../charts/series";
import { groupBy } from "../../text/groups";

export const SERVICE_LABEL = "service_name";

const EVENTS = {
  cpu: "cgroup-cpu",
  throttled: "cgroup-throttled",
  cpuPressure: "cgroup-cpu-pressure",
  ioPressure: "cgroup-io-pressure",
  memoryPressure: "cgroup-memory-pressure",
  memory: "cgroup-memory",
};
export type Account = keyof typeof EVENTS;
export const SERVICE_EVENTS = [...Object.values(EVENTS), "cycles", "instructions"];

/** Times are seconds a second, summed over the service's hosts. Memory is bytes. */
export interface Figure {
  mean: number | null;
  trend: Series;
}

export interface Service extends Record<Account, Figure> {
  /** Empty for what runs in no service's cgroup. */
  name: string;
  isRest: boolean;
  ipc: number | null;
}

const UNKNOWN: Figure = { mean: null, trend: [] };

/** A cgroup that did not run sends no times, so where some host reported, a gap is zero. */
function figureOf(series: CounterSeries | undefined, reported: boolean[]): Figure {
  if (!series || series.total === null) return UNKNOWN;
  if (series.aggregation === "level") return { mean: series.total, trend: series.values };
  const trend = series.rates.map((rate, i) => (reported[i] ? (rate ?? 0) / 1e9 : null));
  const known = trend.filter((rate) => rate !== null);
  const sum = known.reduce((total, rate) => total + rate, 0);
  return { mean: known.length ? sum / known.length : null, trend };
}

/** The time that it was kept from working. These overlap, so the longest stands for all. */
function heldBack({ throttled, cpuPressure, ioPressure, memoryPressure }: Service): number {
  return Math.max(...[throttled, cpuPressure, ioPressure, memoryPressure].map((f) => f.mean ?? 0));
}

/** Below this, a stall is the noise of any busy host, and CPU use decides the order. */
const LEAST_HELD_BACK = 0.01;

function worstFirst(a: Service, b: Service): number {
  const harm = (service: Service) => (heldBack(service) < LEAST_HELD_BACK ? 0 : heldBack(service));
  const isLast = (service: Service) => Number(service.isRest || !service.name);
  return isLast(a) - isLast(b) || harm(b) - harm(a) || (b.cpu.mean ?? 0) - (a.cpu.mean ?? 0);
}

export function servicesOf({ times, series, metrics }: Counters): Service[] {
  const accounts = series.filter(
    ({ event, total }) => event.startsWith("cgroup-") && total !== null,
  );
  const reported = times.map((_, i) => accounts.some(({ rates }) => rates[i] !== null));
  const services = groupBy(accounts, ({ labels }) => labels[SERVICE_LABEL]).map((group) => {
    const { labels } = group[0];
    const name = labels[SERVICE_LABEL];
    const figures = Object.entries(EVENTS).map(([account, event]) => {
      const own = group.find((row) => row.event === event);
      return [account, figureOf(own, reported)];
    });
    // A whole host's counters have no service, and must not pass for those of the nameless row.
    const ipc = metrics.find((m) => name && m.name === "ipc" && m.labels[SERVICE_LABEL] === name);
    return {
      ...(Object.fromEntries(figures) as Record<Account, Figure>),
      name,
      isRest: isRest(labels),
      ipc: ipc?.value ?? null,
    };
  });
  return services.sort(worstFirst);
}
