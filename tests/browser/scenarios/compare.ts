import assert from "node:assert/strict";
import { eventually, says } from "../dashboard";
import { scenario } from "../scenario";

scenario("shop", "a change that lost samples could explain is not called noise", async (tally) => {
  await tally.open({ view: "compare", ...tally.minutes(20, 30) });
  await says(tally.main, /\d more moved by what missing samples could explain/);
  await tally.applyFilter("host!=web-5");
  await says(tally.rows("Changes").first(), /^regex_compile/);
  assert(!(await tally.main.innerText()).includes("missing samples"));
});

scenario("shop", "three clicks lead from a slower fleet to the function", async (tally) => {
  await tally.open({ ...tally.minutes(10, 30), match: "zone=a" });
  await tally.drag("Timeline", 0.501, 0.999);
  await tally.link("Compare").click();
  const first = tally.rows("Changes").first();
  await says(first, /^regex_compile 5\.0% 9\.1% ▲ \+4\.13/);
  const [red, , blue] = await tally.flame().colour("▲ parse");
  assert(red > blue, "a share that grew is warm");

  await first.click();
  await tally.flame("Callers").find("▲ parse");
  await says(tally.main, "CPU cores in regex_compile");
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

scenario(
  "shop",
  "two filters compare over the same time, and noise is no change",
  async (tally) => {
    const page = await tally.open({ view: "compare", ...tally.minutes(10, 20), match: "zone=a" });
    await page.getByRole("combobox", { name: "Baseline filter" }).fill("zone=b,host!=web-5");
    await page.keyboard.press("Enter");
    await tally.urlHas({ base_match: "zone=b,host!=web-5" });
    await says(tally.main, /0 significant changes.*No change is beyond doubt/);
    assert.equal(await page.getByLabel("When").inputValue(), "Same time");
    await tally.button("All").click();
    await says(tally.rows("Changes"), "memcpy 25.0% 25.0%");

    await page.getByRole("combobox", { name: "Baseline filter" }).fill("zone=b");
    await page.keyboard.press("Enter");
    await says(page.getByRole("region", { name: "Baseline trust" }), "Degraded");
    await says(page.getByRole("region", { name: "Selection trust" }), "Sound");
  },
);

scenario("shop", "a comparison says when it has too little, or nothing", async (tally) => {
  const page = await tally.open({ view: "compare", ...tally.minutes(20, 21), match: "host=web-1" });
  await says(tally.main, "Too little data to test");
  await page.getByLabel("When").selectOption("A day earlier");
  await says(tally.main, "The baseline is empty");
});

scenario(
  "shop",
  "with nothing before it, a selection compares with itself in halves",
  async (tally) => {
    await tally.open({ view: "compare", ...tally.minutes(-10, 45), match: "zone=a" });
    await tally.link("Compare the selection's two halves").click();
    await tally.urlHas(tally.minutes(20, 40));
    await says(tally.rows("Changes").first(), /^regex_compile /);
  },
);

scenario("shop", "a baseline keeps the filters, and an overlap is pointed out", async (tally) => {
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
});
