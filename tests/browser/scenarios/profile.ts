import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
import type { Profile } from "../../../collector/web/src/api/types";
import { eventually, says, type Dashboard } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

/** Ten minutes and three hosts in which the shop's shares are exactly those of its table. */
const calm = (tally: Dashboard) => ({ ...tally.minutes(10, 20), match: "zone=a" });

scenario("shop", "the flame graph zooms, and Back and a reload keep their place", async (tally) => {
  const page = await tally.open(calm(tally));
  const flame = tally.flame();
  await flame.rowIs(1, ["api", "postgres"]);
  await flame.hover("render");
  await says(tally.tooltip, /render Total 30\.00% .* Self 10\.00%/);

  await flame.click("render");
  await flame.rowIs(4, ["render"]);
  await flame.rowIs(5, ["escape_html", "memcpy"]);
  await page.reload();
  await flame.rowIs(1, ["api"]);
  await page.goBack();
  await flame.rowIs(1, ["api", "postgres"]);
});

scenario("shop", "a search lights its frames and filters the table", async (tally) => {
  const page = await tally.open(calm(tally));
  const flame = tally.flame();
  await page.getByRole("searchbox").fill("MEMCPY");
  await says(tally.main, "25.0% matches");
  assert.equal(await tally.rows("Functions").count(), 1);
  assert.notDeepEqual(await flame.colour("memcpy"), await flame.colour("render"));
  assert.deepEqual(await flame.colour("parse"), await flame.colour("render"));

  // `render` calls `escape_html`, whose samples must not count twice.
  await page.getByRole("searchbox").fill("/^(render|escape_html)$/");
  await says(tally.main, "30.0% matches");
});

slowScenario(
  "shop",
  "inverted, a function's calls from everywhere are one frame",
  async (tally) => {
    await tally.open(calm(tally));
    await tally.button("Inverted").click();
    await tally.flame().hover("memcpy");
    await says(tally.tooltip, "memcpy Total 25.00%");
    await tally.flame().click("memcpy");
    await tally.flame().rowIs(2, ["parse", "render", "scan"]);
  },
);

scenario("shop", "a function opens into its callers, callees and cost by label", async (tally) => {
  const page = await tally.open(calm(tally));
  await tally.flame().click("parse", "right");
  await tally.flame("Callees").rowIs(1, ["memcpy", "regex_compile"]);
  await tally.flame("Callers").rowIs(0, ["api"]);
  await tally.flame("Callees").click("memcpy");
  await tally.flame("Callers").rowIs(3, ["parse", "render", "scan"]);
  await says(page.locator("[aria-selected=true]"), "memcpy");

  await page.getByLabel("Split by").selectOption("comm");
  await says(page.locator(".timeline"), /CPU cores in memcpy.* api 80\.0% postgres 20\.0%/);
});

slowScenario("shop", "the table sorts, and gives each share its margin", async (tally) => {
  await tally.open(calm(tally));
  const first = tally.rows("Functions").first();
  await says(first, /^memcpy 25\.0% ±0\.\d 25\.0%/);
  await tally.button("Total").click();
  await says(first, /^main 0% .*100%/);
  await tally.button("Function").click();
  await says(first, /^escape_html/);
  await tally.urlHas({ sort: "name" });
});

slowScenario("shop", "a sampled group gives each function its ratios", async (tally) => {
  const page = await tally.open(tally.minutes(0, 10));
  await page.getByLabel("Capture").selectOption("grouped");
  await tally.urlHas({ event: "cycles" });
  await says(tally.rows("Functions"), /^stalled 60\.0% .* 0\.25 busy 40\.0% .* 3 main .* –$/);
  await page.getByLabel("Capture").selectOption("timed");
  await says(tally.main, /per second of cpu-clock.* touch 100% .* 300 main/);
});

scenario("shop", "dragging over the timeline narrows the range", async (tally) => {
  await tally.open({ ...calm(tally), ...tally.minutes(0, 40) });
  await tally.point("Timeline", 4.5 / 40);
  await says(tally.tooltip, "– No data");
  await tally.drag("Timeline", 20.1 / 40, 29.9 / 40);
  await tally.urlHas(tally.minutes(20, 30));
  await says(tally.rows("Functions"), "regex_compile 9.1%");
});

slowScenario("shop", "the filter completes labels and then their values", async (tally) => {
  const page = await tally.open(calm(tally));
  await page.getByRole("combobox", { name: "Filter" }).fill("com");
  await page.getByRole("listbox").getByText("comm").click();
  await says(page.getByRole("listbox"), /^api postgres$/);
  for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await tally.urlHas({ match: "comm=postgres" });
  await tally.flame().rowIs(1, ["postgres"]);
  await says(tally.main, "19.2% of the unfiltered");
});

scenario("shop", "the trust bar draws the ledger and opens into advice", async (tally) => {
  await tally.open({ ...calm(tally), match: "host=web-5" });
  await says(tally.trust, /Degraded Sampled 80\.0% Lost 20\.0%/);
  const widths = await tally.trust
    .locator(".bar i")
    .evaluateAll((parts) => parts.map((part) => part.clientWidth));
  assert.equal(Math.round(widths[0] / widths[1]), 4);
  await tally.trust.getByRole("button").click();
  await says(tally.trust.locator(".findings"), /warning Samples lost/);
  await says(tally.trust.locator(".advice"), /\w/);

  await tally.page.getByRole("combobox", { name: "Filter" }).fill("host=web-1");
  await tally.page.keyboard.press("Enter");
  await says(tally.trust, /Sound Sampled 100%/);
});

slowScenario("shop", "an import's ledger is unknown, not zero", async (tally) => {
  await tally.importFolded("job;work 7\n", { host: "laptop", capture: "imported" });
  await tally.open({ capture: "imported", trust: "open" });
  await says(
    tally.trust,
    /^Unchecked Unknown 100%.* Sampled 7 – .* Lost unknown –.* Counted unknown/,
  );
  await says(tally.main, "Functions 7 samples");
});

scenario("shop", "downloads and the curl command give the same selection", async (tally) => {
  const page = await tally.open({ ...calm(tally), match: `comm="postgres",host!="it's"` });
  const folded = (await tally.download("Folded stacks")).toString();
  assert.match(folded, /^(postgres;main;scan.* \d+\n)+/);
  assert(gunzipSync(await tally.download("pprof")).includes("scan"));
  assert((await tally.download("Flame graph as SVG")).includes("<svg"));
  const table = (await tally.download("Table as text")).toString();

  await tally.button("Export").click();
  await tally.button("Copy as curl").click();
  await tally.button("Copied").waitFor();
  const command = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(execFileSync("sh", ["-c", command]).toString(), table);
});

slowScenario("shop", "speedscope opens the folded output", async (tally) => {
  const range = new URLSearchParams(calm(tally)).toString();
  const folded = await (await fetch(`${tally.world.url}/v1/profile?format=folded&${range}`)).text();
  const home = dirname(require.resolve("speedscope/package.json"));
  const page = await tally.blank();
  await page.goto(pathToFileURL(join(home, "dist/release/index.html")).href);
  await page
    .locator("input[type=file]")
    .setInputFiles({ name: "tally.folded", mimeType: "text/plain", buffer: Buffer.from(folded) });
  await page.getByText("Sandwich").click();
  const weight = folded.match(/(?<=;memcpy )\d+/g)?.reduce((sum, text) => sum + Number(text), 0);
  assert(weight);
  await eventually(async () => {
    const row = await page.getByRole("row").filter({ hasText: "memcpy" }).innerText();
    assert(row.includes(weight.toLocaleString("en")), row);
  });
});

slowScenario("odd", "data that has only just begun fills the timeline", async (tally) => {
  const page = await tally.open({ capture: "young" });
  await says(page.locator(".timeline[aria-busy=false]"), "Data begins at");
  await tally.point("Timeline", 0.05);
  await says(tally.tooltip, "CPU cores 1 ");
  await tally.urlHas({ from: null });
});

slowScenario(
  "odd",
  "the timeline draws dropped samples as such, not as idle time",
  async (tally) => {
    await tally.open({ capture: "dropping", ...tally.minutes(0, 10) });
    const minuteIs = async (minute: number, expected: string) => {
      await tally.point("Timeline", (minute + 0.5) / 10);
      await says(tally.tooltip, expected);
    };
    await minuteIs(3, "CPU cores 1 Samples lost or dropped");
    await minuteIs(6, "CPU cores 0.1 Drag");

    // A filter on processes leaves [dropped] out, so both minutes dip, and only hatching differs.
    await tally.applyFilter("comm=app");
    await minuteIs(3, "CPU cores 0.1 Samples lost or dropped");
    const amber = await tally.page
      .locator(".timeline canvas")
      .evaluate((canvas: HTMLCanvasElement) =>
        [3, 6].map((minute) => {
          const left = 52 + ((canvas.width - 80) * (minute + 0.3)) / 10;
          const pixels = canvas.getContext("2d")?.getImageData(left, 20, 30, 30).data ?? [];
          return pixels.some((red, i) => i % 4 === 0 && red > pixels[i + 2] + 100);
        }),
      );
    assert.deepEqual(amber, [true, false]);
  },
);

slowScenario("shop", "Back undoes a search, all its letters at once", async (tally) => {
  const page = await tally.open(calm(tally));
  await tally.button("Inverted").click();
  await page.getByRole("searchbox").pressSequentially("memcpy");
  await says(tally.main, "25.0% matches");
  await page.goBack();
  await tally.urlHas({ search: null, graph: "up" });
  assert.equal(await page.getByRole("searchbox").inputValue(), "");
});

slowScenario("odd", "a recursive function's callees are the API's", async (tally) => {
  const view = { capture: "recursive", function: "walk", ...tally.minutes(0, 1) };
  type Callees = { callees: { name: string; share: number }[] };
  const { callees } = await tally.api<Callees>("function", view);
  assert.deepEqual(
    callees.map(({ share }) => share),
    [0.5, 0.3],
  );
  await tally.open(view);
  await tally.flame("Callees").rowIs(1, ["leaf", "visit"]);
  for (const { name, share } of callees) {
    await tally.flame("Callees").hover(name);
    await says(tally.tooltip, `${name} Total ${(100 * share).toFixed(2)}%`);
  }
});

slowScenario("shop", "opening a process's frame filters on it", async (tally) => {
  await tally.open(calm(tally));
  await tally.flame().click("postgres", "right");
  await tally.urlHas({ match: "zone=a,comm=postgres", function: null });
  await tally.flame().rowIs(1, ["postgres"]);
});

slowScenario("odd", "a finding says how many more hosts it is about", async (tally) => {
  const page = await tally.open({ capture: "many", ...tally.minutes(0, 20) });
  await page.route(/v1\/profile/, async (route) => {
    const json = (await (await route.fetch()).json()) as Profile;
    Object.assign(json.audit.events[0].ledger ?? {}, { pending: -1e6 });
    await route.fulfill({ json });
  });
  await page.reload();
  await tally.trust.getByRole("button").click();
  await says(tally.trust, /(busy-\d+ ){5}and 7 more/);
  await says(tally.trust, "Pending ≈0%");
  assert.doesNotMatch(await tally.trust.innerText(), /[-−]0\.0+%/);
});

slowScenario("shop", "an export is of the graph that is on the page", async (tally) => {
  const page = await tally.open({ ...calm(tally), graph: "up" });
  const folded = async (part: string) => (await tally.download("Folded stacks", part)).toString();
  assert.match(await folded("Inverted flame graph"), /^memcpy;scan;main;postgres \d+$/m);
  await tally.rows("Functions").getByText("parse").click();
  assert.match(await folded("Callers"), /^parse;serve;main;api \d+\n$/);
  assert.match(await folded("Callees"), /^parse \d+\nparse;memcpy \d+\nparse;regex_compile \d+\n$/);
  await tally.link("Compare").click();
  await says(page.locator("[aria-current]"), "Compare");
  await tally.button("Inverted").click();
  assert.match(await folded("Inverted flame graph"), /^memcpy;scan;main;postgres \d+ \d+$/m);
});

slowScenario("shop", "a paused range stays put for an export and a reload", async (tally) => {
  const page = await tally.open({ from: "-1h" });
  await tally.button("Live").click();
  await tally.button("Paused").waitFor();
  const at = Number(/at=(\d+)/.exec(page.url())?.[1]);
  await page.clock.setSystemTime(1000 * (at + 7200));
  await page.reload();
  await tally.flame().find("render");
  const { from, to } = JSON.parse((await tally.download("JSON")).toString()) as Profile;
  assert.deepEqual([Date.parse(from) / 1000, Date.parse(to) / 1000], [at - 3600, at]);
  await tally.button("Paused").click();
  await tally.button("Last 1h").waitFor();
});
