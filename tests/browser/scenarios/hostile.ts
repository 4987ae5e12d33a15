import assert from "node:assert/strict";
import { says, type Dashboard } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

/** How each of the names in tests/harness/worlds.py must read. */
const SHOWN = [
  "<b id=x>bold</b>",
  `"it's",a\\b`,
  "semi;colon",
  "two\\x0alines",
  "\\x1b[31mred",
  "=1+1",
  "bad\\xff",
  "\\xe2\\x80\\xaetxt.exe",
];

async function allStayText(tally: Dashboard, where: string): Promise<void> {
  for (const name of SHOWN) await says(tally.page.locator(where), name);
  assert.equal(await tally.page.locator("#x").count(), 0);
}

scenario("hostile", "hostile names stay text in every view", async (tally) => {
  const page = await tally.open(
    { ...tally.minutes(1, 2), trust: "open" },
    { viewport: { width: 2400, height: 1000 } },
  );
  await allStayText(tally, ".functions");
  for (const name of SHOWN) await tally.flame().find(name);
  await tally.flame().hover(SHOWN[0]);
  await says(tally.tooltip, SHOWN[0]);
  await says(tally.trust.locator(".findings"), SHOWN[0]);
  await page.getByRole("combobox", { name: "Filter" }).fill("comm=");
  await allStayText(tally, "[role=listbox]");
  await page.keyboard.press("Escape");

  await tally.link("Compare").click();
  await tally.surface("Flame graph").waitFor();
  if (await tally.button("All").count()) await tally.button("All").click();
  await allStayText(tally, "[aria-label=Changes][role=grid]");
  await tally.link("Fleet").click();
  await allStayText(tally, "[aria-label=Hosts]");
  await tally.link("Counters").click();
  await page.getByLabel("Split by").selectOption("host");
  await says(page.getByRole("region", { name: `${SHOWN[0]} chart` }), `${SHOWN[0]} per second`);
  await tally.link("Captures").click();
  await tally.rows("Captures").first().click();
  await allStayText(tally, ".watch");
});

slowScenario(
  "hostile",
  "a hostile name survives the trip through a filter and a URL",
  async (tally) => {
    const page = await tally.open({ view: "fleet", ...tally.minutes(1, 2) });
    for (const name of SHOWN) {
      await tally.rows("Hosts").filter({ hasText: name }).click();
      await says(tally.main, / in [12],\d{3} samples/);
      await tally.rows("Functions").filter({ hasText: name }).click();
      await tally.flame("Callees").rowIs(0, [name]);
      await page.evaluate(() => history.go(-2));
    }
  },
);
