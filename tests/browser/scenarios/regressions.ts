import assert from "node:assert/strict";
import { eventually, says } from "../dashboard";
import { assertFiguresMatch } from "../figures";
import { scenario, slowScenario } from "../scenario";

scenario("releases", "two clicks lead from the start to a regression's diff", async (tally) => {
  const page = await tally.open({ live: "off" });
  await tally.link("Regressions").click();
  const rows = tally.rows("Regressions");
  await says(rows.first(), /^checkout parse .* version 1\.4 → <b>1\.5 See the diff$/);
  await says(rows.last(), /^search rank .* \+0\.5 0\.5 1 4\.8% None seen/);
  assert.equal(await rows.count(), 2);
  await eventually(() => assertFiguresMatch(tally));

  await rows.last().getByRole("link").click();
  await tally.urlHas({ view: "compare", match: 'service_name="search"' });
  await says(tally.rows("Changes").first(), "rank ▲ worse self 0.05 0.1 ×2.00");
  await page.goBack();
  await rows.first().getByText("parse").click();
  await says(tally.rows("Changes").first(), /^parse ▲ worse/);
});

slowScenario("releases", "a scan tells too little data from no regression", async (tally) => {
  const page = await tally.open(
    { view: "regressions", match: "service_name=cache" },
    { viewport: { width: 1080, height: 800 } },
  );
  await says(page.getByRole("banner"), "Last 24h");
  const header = await page.getByRole("banner").boundingBox();
  assert(header && header.height < 60, "the header takes two rows");
  await says(tally.main, /0 regressions.*No function's cost stepped up.*1 of 1 services/);
  await tally.link("Profile").click();
  await says(page.getByRole("banner"), "Last 15m");

  const short = new URLSearchParams({ view: "regressions", ...tally.minutes(15, 25) });
  await page.goto(`${tally.world.url}/#${short.toString()}`);
  await says(tally.main, /Too little data to look for regressions.*it takes 16m/);
  await tally.link("Widen the range").click();
  await says(tally.main, "2 regressions");
  await tally.applyFilter("service_name=absent");
  await says(tally.main, "Nothing in this selection");
});
