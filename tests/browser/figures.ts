/** Holds what each view shows against what the API answers for the view's URL. */
import assert from "node:assert/strict";
import type * as Api from "../../collector/web/src/api/types";
import type { Page } from "../../collector/web/src/state/view";
import {
  amount,
  count,
  percent,
  points,
  times,
  whole,
} from "../../collector/web/src/text/quantity";
import { moment } from "../../collector/web/src/text/time";
import { figure } from "../../collector/web/src/views/compare/costs";
import type { Dashboard } from "./dashboard";

type Parameters = Record<string, string>;

const SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86400 };

/** The URL's parameters of these names. The page's own way of making a call is not used. */
function taken(url: URLSearchParams, ...names: string[]): Parameters {
  const defaults: Partial<Parameters> = {
    from: url.get("view") === "regressions" ? "-24h" : "-15m",
    to: "now",
  };
  const fixed = (time: string) => {
    const [, size, unit] = /^-(\d+)([smhd])$/.exec(time === "now" ? "-0s" : time) ?? [];
    return unit ? String(Number(url.get("at")) - Number(size) * SECONDS[unit]) : time;
  };
  const entries = names.flatMap((name) => {
    const value = url.get(name) ?? defaults[name];
    return value ? [[name, /(from|to)$/.test(name) ? fixed(value) : value]] : [];
  });
  return Object.fromEntries(entries) as Parameters;
}

const SELECTION = ["from", "to", "match", "capture"];

/** Each row in view: the whole of its name, and its cells. */
function rowsOf(tally: Dashboard, table: string): Promise<{ name: string; cells: string[] }[]> {
  return tally.rows(table).evaluateAll((rows) =>
    rows.map((row) => ({
      name: row.querySelector("[title]")?.getAttribute("title") ?? "",
      cells: [...row.children].map((cell) => cell.textContent.split(" ±")[0].trim()),
    })),
  );
}

/** Every row has the API's figures, and none is absent unless the view narrows the table. */
async function tableIs(
  tally: Dashboard,
  url: URLSearchParams,
  table: string,
  columns: number[],
  expected: [name: string, ...cells: string[]][],
): Promise<void> {
  const rows = await rowsOf(tally, table);
  for (const { name, cells } of rows) {
    const shown = [name, ...columns.map((column) => cells[column])];
    assert.deepEqual(
      shown,
      expected.find(([other]) => other === name),
    );
  }
  if (!url.has("search") && !url.has("show")) assert.equal(rows.length, expected.length);
}

async function shows(tally: Dashboard, where: string, expected: string): Promise<void> {
  const text = (await tally.page.locator(where).allInnerTexts()).join(" ");
  assert(text.includes(expected), `expected ${expected} in: ${text}`);
}

async function auditIs(tally: Dashboard, { events, findings }: Api.Audit): Promise<void> {
  const warnings = findings.filter(({ severity }) => severity === "warning").length;
  if (warnings) await shows(tally, ".trust .summary", `${warnings} warning`);
  const { ledger, count } = events.at(0) ?? {};
  if (events.length === 1 && count && ledger?.lost) {
    await shows(tally, ".trust .summary", `Lost ${percent(ledger.lost / count)}`);
  }
}

async function sharesAre(
  tally: Dashboard,
  url: URLSearchParams,
  diff: Api.ShareDiff,
  all: boolean,
) {
  const listed = diff.changes.filter((row) => all || row.significant);
  const rows = listed.map(({ name, self }): [string, ...string[]] => {
    const mark = !self.significant || !self.change ? "" : self.change > 0 ? "▲ " : "▼ ";
    return [name, percent(self.base_share), percent(self.share), mark + points(self.change)];
  });
  await tableIs(tally, url, "Changes", [1, 2, 3], rows);
  await shows(tally, ".headline", "Comparing shares");
}

function verdictOf({ moved, cause, significant, cost }: Api.CostChange): string {
  const worse = Number(cost.excess) > 0;
  if (moved) return "↔ moved";
  if (cause !== null) return worse ? "△ inherited" : "▽ inherited";
  if (significant) return worse ? "▲ worse" : "▼ better";
  return cost.p === null ? "not tested" : "not clear";
}

async function costsAre(tally: Dashboard, url: URLSearchParams, diff: Api.CostDiff, all: boolean) {
  const listed = diff.changes.filter((row) => {
    if (all || row.significant || row.moved) return true;
    const place = diff.changes.filter(({ cause }) => cause === row.cause).indexOf(row);
    return row.cause !== null && (url.has("search") || place < 4);
  });
  const rows = listed.map((row): [string, ...string[]] => {
    const { base, value, ratio } = row.cost;
    const costs = [figure(diff, base), figure(diff, value), !base && value ? "new" : times(ratio)];
    return [row.name, verdictOf(row), row.measure, ...costs];
  });
  await tableIs(tally, url, "Changes", [1, 2, 3, 4, 5], rows);
  const { base, value, ratio, significant } = diff.total_cost;
  await shows(tally, ".headline", `costs: from ${figure(diff, base)} to ${figure(diff, value)} `);
  await shows(tally, ".headline", `${times(ratio)} (`);
  await shows(tally, ".headline", `Most functions cost ${times(diff.common_ratio)}`);
  assert.equal(
    await tally.page.locator(".headline :is(.more, .less)").count(),
    Number(significant),
  );
}

type Check = (tally: Dashboard, url: URLSearchParams) => Promise<void>;

/** The type makes a new view fail `make lint-web` until it has a check here. */
const CHECKS: Record<Page, Check> = {
  async profile(tally, url) {
    const asked = taken(url, ...SELECTION, "event", "value", "detail", "group");
    const { functions, samples, audit } = await tally.api<Api.Profile>("profile", asked);
    const rows = functions.map(
      (row) =>
        [row.name, percent(row.self_share), percent(row.total_share)] as [string, string, string],
    );
    await tableIs(tally, url, url.get("group") === "file" ? "Files" : "Functions", [1, 2], rows);
    await auditIs(tally, audit);
    if (samples) await shows(tally, ".functions .heading", `${whole(samples)} sample`);
    const open = functions.find(({ name }) => name === url.get("function"));
    if (open) await shows(tally, ".neighbours h2", `in ${percent(open.total_share)} of`);
  },

  async compare(tally, url) {
    const bases = SELECTION.map((name) => `base_${name}`);
    const asked = taken(url, ...SELECTION, ...bases, "event", "basis");
    const diff = await tally.api<Api.Diff>("diff", asked);
    const all = url.get("changes") === "all" || !diff.test.enough;
    if (!diff.total || !diff.base.total) await tableIs(tally, url, "Changes", [], []);
    else if (diff.basis === "cost") await costsAre(tally, url, diff, all);
    else await sharesAre(tally, url, diff, all);
    await auditIs(tally, diff.audit);
    await shows(tally, ".timeline", `${whole(diff.base.samples)} sample`);
    await shows(tally, ".timeline", `${whole(diff.samples)} sample`);
  },

  async counters(tally, url) {
    const asked = { ...taken(url, ...SELECTION, "by"), event: "*" };
    const { series, audit } = await tally.api<Api.Counters>("counters", asked);
    await auditIs(tally, audit);
    const faults = series.filter(({ event }) => event === "page-faults");
    assert.equal(await tally.surface("page-faults").count(), Math.min(1, faults.length));
    const readings = faults.at(0)?.rates ?? [];
    const known = readings.flatMap((rate, i) => (rate === null ? [] : [i]));
    if (known.length < 3) return;
    const middle = known[known.length >> 1];
    await tally.point("page-faults", (middle + 0.5) / readings.length);
    for (const { rates } of faults) await shows(tally, ".tooltip", amount(rates[middle], "count"));
    await tally.page.mouse.move(0, 0);
  },

  async fleet(tally, url) {
    const { hosts } = await tally.api<Api.Hosts>("hosts", {
      ...taken(url, ...SELECTION),
      event: "*",
    });
    const rows = hosts.map(({ host, state, lost_share, load }): [string, ...string[]] => {
      return [host, state, percent(lost_share), percent(load)];
    });
    await tableIs(tally, url, "Hosts", [1, 3, 6], rows);
  },

  async services(tally, url) {
    const asked = { ...taken(url, ...SELECTION), event: "cgroup-memory", by: "service_name" };
    const { series } = await tally.api<Api.Counters>("counters", asked);
    const rows = series
      .filter(({ total }) => total !== null)
      .map(({ labels, total }): [string, string] => [labels.service_name, amount(total, "bytes")]);
    await tableIs(tally, url, "Services", [6], rows);
  },

  async regressions(tally, url) {
    const asked = taken(url, ...SELECTION, "event");
    const { regressions, scan, audit, available } = await tally.api<Api.Regressions>(
      "regressions",
      asked,
    );
    await auditIs(tally, audit);
    if (available || (!scan.groups && scan.from !== scan.to))
      await shows(tally, "main", "Nothing in this selection");
    else
      await shows(
        tally,
        "main",
        scan.enough ? `${regressions.length} regression` : "Too little data",
      );
    // One function may have stepped up in several services, so a row is known by all its cells.
    const expected = regressions.map((row) =>
      [
        row.labels.service_name || "In no service",
        row.function + (row.measure === "total" ? "with callees" : ""),
        moment(Date.parse(row.time) / 1000),
        `+${count(row.change)}`,
        count(row.before),
        count(row.after),
        percent(row.share),
      ].join(" | "),
    );
    const rows = (await rowsOf(tally, "Regressions")).map(({ cells }) =>
      cells.slice(0, 7).join(" | "),
    );
    for (const row of rows)
      assert(expected.includes(row), `${row} is not in ${expected.join("\n")}`);
    if (!url.has("search")) assert.equal(rows.length, expected.length);
  },

  async captures(tally, url) {
    const { captures } = await tally.api<Api.Captures>("captures", taken(url, "before"));
    const rows = captures.map(({ name, state }): [string, string] => [name, state]);
    await tableIs(tally, url, "Captures", [1], rows);
  },
};

/** Where the API refuses the URL's request, the page must show an error and no figures. */
export async function assertFiguresMatch(tally: Dashboard): Promise<void> {
  const url = new URLSearchParams(new URL(tally.page.url()).hash.slice(1));
  try {
    await CHECKS[(url.get("view") ?? "profile") as Page](tally, url);
  } catch (error) {
    if (!(error instanceof Error && error.message.startsWith('{"error"'))) throw error;
    assert.notEqual(await tally.page.getByRole("alert").count(), 0, error.message);
    assert.equal(await tally.page.locator("[role=grid], canvas").count(), 0);
  }
}
