import assert from "node:assert/strict";
import { says } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

scenario("shop", "counters mark scaled and missing stretches", async (tally) => {
  const page = await tally.open({ view: "counters", ...tally.minutes(0, 40) });
  await says(page.getByRole("region", { name: "cycles chart" }), "No data Scaled estimate");
  await tally.point("cycles", 2.5 / 40);
  await says(tally.tooltip, /per second 12 G Drag/);
  await tally.point("cycles", 4.5 / 40);
  await says(tally.tooltip, "per second – No data");
  await tally.point("cycles", 7.5 / 40);
  await says(tally.tooltip, "per second 12 G Scaled estimate");
  await tally.point("IPC", 2.5 / 40);
  await says(tally.tooltip, " 1.5 ");
  await tally.point("Cache misses per instruction", 2.5 / 40);
  await says(tally.tooltip, " 0.50% ");
  await tally.point("Top-down: backend bound", 2.5 / 40);
  await says(tally.tooltip, " 30.00% ");
  await tally.point("Top-down: retiring (topdown-slots-retired)", 2.5 / 40);
  await says(tally.tooltip, " 55.00% ");
  await says(tally.main, "unknown rather than zero: branch-misses");
  assert((await tally.download("CSV")).includes("page-faults"));
});

slowScenario("shop", "selecting a spike opens its profile", async (tally) => {
  const page = await tally.open({ view: "counters", ...tally.minutes(0, 40) });
  await page.getByLabel("Split by").selectOption("host");
  await says(
    page.getByRole("region", { name: "Outliers" }),
    /web-2 ▲ page-faults [\d.]+ k per second \(median 40\d\)/,
  );
  await tally.drag("page-faults", 34.1 / 40, 35.9 / 40);
  await tally.urlHas({ view: "profile", match: "host=web-2", ...tally.minutes(34, 36) });
  await says(tally.rows("Functions"), "rehash");
  await page.goBack();
  await tally.urlHas({ view: "counters", by: "host" });

  await page.getByRole("combobox", { name: "Filter" }).fill("comm=api");
  await page.keyboard.press("Enter");
  await says(tally.main, "terms on processes do not narrow them");
});

slowScenario("odd", "one host's spike among many is drawn, and opens that host", async (tally) => {
  const view = { view: "counters", capture: "many", by: "host", ...tally.minutes(0, 20) };
  const page = await tally.open(view);
  await says(page.getByRole("region", { name: "page-faults chart" }), "spiky");
  await tally.drag("page-faults", 7.1 / 20, 7.9 / 20);
  await tally.urlHas({ match: "host=spiky", event: "page-faults", ...tally.minutes(7, 8) });
  await says(tally.rows("Functions"), /^remap 100%/);

  await page.goBack();
  await tally.drag("page-faults", 12.1 / 20, 13.9 / 20);
  await tally.urlHas({ view: "profile", match: null });
});
