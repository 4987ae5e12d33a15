import assert from "node:assert/strict";
import { eventually, says } from "../dashboard";
import { assertFiguresMatch } from "../figures";
import { longScenario, scenario, slowScenario } from "../scenario";

slowScenario(
  "shop",
  "a change that lost samples could explain is not called noise",
  async (tally) => {
    await tally.open({ view: "compare", ...tally.minutes(20, 30) });
    await says(tally.main, /\d more moved by what missing samples could explain/);
    await tally.applyFilter("host!=web-5");
    await says(tally.rows("Changes").first(), /^regex_compile/);
    assert(!(await tally.main.innerText()).includes("missing samples"));
  },
);

scenario("shop", "three clicks lead from a slower fleet to the function", async (tally) => {
  await tally.open({ ...tally.minutes(10, 30), match: "zone=a" });
  await tally.drag("Timeline", 0.501, 0.999);
  await tally.link("Compare").click();
  const first = tally.rows("Changes").first();
  await says(first, /^regex_compile ▲ worse self 0\.0167 0\.0318 ×1\.91/);
  const [red, , blue] = await tally.flame().colour("△ parse");
  assert(red > blue, "a cost that grew is warm");

  await first.click();
  await tally.flame("Callers").find("△ parse");
  await says(tally.main, "CPU cores per host in regex_compile");
  await says(tally.main, "regex_compile in 9.1% of the selection");

  // The function nearly doubled, which shows only if the two timelines share their scale.
  const axes = tally.page.locator(".timeline canvas");
  await eventually(async () => {
    const [before, after] = await axes.evaluateAll((canvases: HTMLCanvasElement[]) =>
      canvases.map((canvas) => canvas.getContext("2d")?.getImageData(0, 0, 40, 80).data.join()),
    );
    assert(before && before === after, "the axes differ");
  });
});

slowScenario(
  "shop",
  "two filters compare over the same time, and noise is no change",
  async (tally) => {
    const page = await tally.open({ view: "compare", ...tally.minutes(10, 20), match: "zone=a" });
    await page.getByRole("combobox", { name: "Baseline filter" }).fill("zone=b,host!=web-5");
    await page.keyboard.press("Enter");
    await tally.urlHas({ base_match: "zone=b,host!=web-5" });
    await says(
      tally.main,
      /No clear change in the whole cost.*0 functions stand out.*No change is beyond doubt/,
    );
    assert.equal(await page.getByLabel("When").inputValue(), "Same time");
    await tally.button("All").click();
    await says(tally.rows("Changes"), /memcpy not clear \w+ 0\.0833 0\.0833 ×1\.00/);

    await page.getByRole("combobox", { name: "Baseline filter" }).fill("zone=b");
    await page.keyboard.press("Enter");
    await says(page.getByRole("region", { name: "Baseline trust" }), "Degraded");
    await says(page.getByRole("region", { name: "Selection trust" }), "Sound");
  },
);

slowScenario("shop", "a comparison says when it has too little, or nothing", async (tally) => {
  const page = await tally.open({ view: "compare", ...tally.minutes(20, 21), match: "host=web-1" });
  await says(tally.main, "Too little data to test");
  await page.getByLabel("When").selectOption("A day earlier");
  await says(tally.main, "The baseline is empty");
});

slowScenario(
  "shop",
  "with nothing before it, a selection compares with itself in halves",
  async (tally) => {
    await tally.open({ view: "compare", ...tally.minutes(-10, 45), match: "zone=a" });
    await tally.link("Compare the selection's two halves").click();
    await tally.urlHas(tally.minutes(20, 40));
    await says(tally.rows("Changes").first(), /^regex_compile /);
  },
);

slowScenario(
  "shop",
  "a baseline keeps the filters, and an overlap is pointed out",
  async (tally) => {
    const empty = tally.minutes(-90, -80);
    const view = { ...tally.minutes(10, 30), base_from: empty.from, base_to: empty.to };
    const page = await tally.open({ view: "compare", match: "comm=api,zone=a", ...view });
    await tally.applyFilter("zone=b", "Baseline filter");
    await tally.urlHas({ base_match: "comm=api,zone=b" });
    await tally.link("Compare the selection's two halves").click();
    await tally.urlHas({ match: "comm=api,zone=a", base_match: "comm=api,zone=b" });
    await tally.urlHas({ ...tally.minutes(20, 30), base_to: tally.minutes(10, 20).to });
    await tally.applyFilter("comm=postgres,zone=a");
    await tally.urlHas({ base_match: "comm=postgres,zone=b" });

    await page.getByLabel("When").selectOption("Same time");
    await tally.urlHas({ base_to: null });
    assert(!(await tally.main.innerText()).includes("overlaps"));
    await tally.applyFilter("comm=postgres", "Baseline filter");
    await says(tally.main, "The baseline overlaps the selection");
  },
);

scenario("releases", "costs name the cause, the improvement and the rename", async (tally) => {
  const match = "service_name=checkout";
  const page = await tally.open({ view: "compare", ...tally.minutes(20, 30), match });
  const rows = tally.rows("Changes");
  await says(rows.first(), "parse ▲ worse self 0.1 0.2 ×2.00");
  await says(rows, "compress ▼ better self 0.16 0.08 ×0.50");
  await says(rows, /old_name ↔ moved \w+ 0\.08 0 /);
  await says(rows, /new_name ↔ moved \w+ 0 0\.08 new/);
  await says(tally.main, "Comparing costs: from 1 to 1.02 cores per host");
  await tally.flame().find("▼ compress");
  await tally.flame().find("↔ …");
  await eventually(() => assertFiguresMatch(tally));
  await tally.button("Export").click();
  await page.getByRole("group", { name: "The whole selection" }).waitFor();
  await page.keyboard.press("Escape");

  await tally.button("Share").click();
  await tally.urlHas({ basis: "share" });
  await says(tally.main, "Comparing shares, not costs");
  await says(rows, "parse 10.0% 19.6% ▲ +9.61");
  await eventually(() => assertFiguresMatch(tally));
});

slowScenario("releases", "callers that inherit a change are under its cause", async (tally) => {
  await tally.open({ view: "compare", ...tally.minutes(20, 30), match: "service_name=search" });
  const rows = tally.rows("Changes");
  await says(rows, /^rank ▲ worse self 0\.05 0\.1 ×2\.00( └ \w+ △ inherited total [^└]+){4}$/);
  await says(tally.main, /Choose All for \d more inherited change/);
  // The others' shares fell, but their costs did not.
  await tally.flame().find("render");
  await tally.applyFilter("service_name!=cache");
  await says(rows, /^parse ▲.* compress ▼.* rank ▲ [^└]+└ [a-e] △/);
  await eventually(() => assertFiguresMatch(tally));
});

slowScenario("releases", "two hosts against eight point one way everywhere", async (tally) => {
  const [match, base_match] = [2, 1].map((n) => `service_name=cache,service_version=${n}`);
  await tally.open({ view: "compare", ...tally.minutes(10, 30), match, base_match });
  await says(tally.main, /Everything costs 2\.4 times as much.*no function moved apart/);
  const [red, , blue] = await tally.flame().colour("render");
  assert(red > blue + 100, "a cost that grew is warm, though its share and its sum did not grow");
  await tally.flame().hover("render");
  await says(tally.tooltip, /Baseline 0\.2 cores per host Selection 0\.48 cores.*×2\.40/);
  await says(tally.page.locator(".timeline h2"), "CPU cores per host CPU cores per host");
  for (const [side, cores] of [
    ["Baseline", "1"],
    ["Selection", "2.4"],
  ]) {
    await eventually(async () => {
      await tally.point(`${side} timeline`, 0.5);
      assert.deepEqual(await tally.tooltip.locator("dd").allInnerTexts(), [cores]);
    });
  }
});

longScenario(
  "releases",
  "profiles with no duration compare by share, and say why",
  async (tally) => {
    await tally.importFolded("app;main;old 100\n", { host: "a", capture: "undated-1" });
    await tally.importFolded("app;main;new 100\n", { host: "a", capture: "undated-2" });
    const page = await tally.open({
      view: "compare",
      capture: "undated-2",
      base_capture: "undated-1",
    });
    await says(tally.main, /Comparing shares, not costs.*no costs that compare/);
    await tally.button("Cost").click();
    await page.getByRole("alert").waitFor();
    await tally.button("Share").click();
    await tally.flame().find("new");
  },
);
