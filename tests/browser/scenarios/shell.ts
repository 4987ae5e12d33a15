import assert from "node:assert/strict";
import { eventually, says } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

scenario("shop", "the keyboard alone reaches a function's callers", async (tally) => {
  const page = await tally.open({ ...tally.minutes(10, 20), match: "zone=a" });
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await tally.flame().find("render");
  await press("g", "ArrowDown", "ArrowRight");
  await says(tally.tooltip, "postgres Total 20.00%");
  await press("ArrowDown", "ArrowDown", "Enter");
  await tally.flame().rowIs(3, ["scan"]);
  await press("c");
  await tally.flame("Callers").rowIs(0, ["postgres"]);
  await press("Escape", "Escape");
  await tally.urlHas({ function: null, zoom: null });

  await page.getByRole("grid").focus();
  await press("ArrowDown", "Enter");
  await tally.urlHas({ function: "memcpy" });
  await tally.surface("Timeline").focus();
  await press("ArrowLeft", "Shift+ArrowLeft", "Enter");
  await tally.urlHas(tally.minutes(18, 20));
  await press("[");
  await tally.urlHas(tally.minutes(16, 18));
  await press("4", "?");
  await says(page.getByRole("dialog"), "Invert the flame graph");
  await tally.urlHas({ view: "fleet" });
});

slowScenario("shop", "the theme follows the system until one is chosen", async (tally) => {
  const page = await tally.open(tally.minutes(10, 20), { colorScheme: "dark" });
  const isDark = async (expected: boolean) => {
    await eventually(async () => {
      const [red, green, blue] = await tally.flame().colour("all");
      assert.equal(red + green + blue < 384, expected);
    });
  };
  await isDark(true);
  await tally.button("Light theme").click();
  await isDark(false);
  await page.reload();
  await isDark(false);
});

slowScenario("shop", "every view has a trust bar and fits a phone", async (tally) => {
  const viewport = { width: 380, height: 800 };
  const page = await tally.open(tally.minutes(20, 30), { viewport });
  for (const view of ["Compare", "Counters", "Fleet", "Captures", "Regressions", "Profile"]) {
    await tally.link(view).click();
    await says(page.locator("[aria-current]"), view);
    await says(tally.trust, /Degraded.*Lost/);
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    assert(width <= viewport.width, `${view} is ${width} wide`);
  }
});

slowScenario("shop", "a bad filter and an empty range each say what to do", async (tally) => {
  const page = await tally.open({ match: "host" });
  await says(page.getByRole("alert"), /The filter cannot be read.*Write it like/);
  await tally.button("Clear").click();
  await page.getByTitle("Time range").click();
  await page.getByLabel("From").fill("-3d");
  await page.getByLabel("To", { exact: true }).fill("-2d");
  await tally.button("Apply").click();
  await says(tally.main, "Nothing in this selection");
  await says(tally.trust, "No Data");
  await tally.link("default").click();
  await tally.flame().find("render");
});

slowScenario(
  "shop",
  "a collector that stops answering leaves the last picture up",
  async (tally) => {
    const page = await tally.open({ from: "-25m" });
    await tally.flame().find("render");
    await page.context().setOffline(true);
    await says(page.getByRole("alert"), "does not answer");
    await tally.flame().find("render");
    await page.context().setOffline(false);
    await eventually(async () => assert.equal(await page.getByRole("alert").count(), 0));
  },
);

slowScenario("empty", "an empty collector says how to start, then fills in live", async (tally) => {
  await tally.open();
  await says(tally.main, `tally-agent run --collector ${tally.world.url}`);
  await tally.importFolded("job;first 7\n", { host: "a", capture: "default", time: "-1m" });
  await tally.flame().find("first");

  await tally.button("Live").click();
  await tally.urlHas({ live: "off" });
  await tally.button("Paused").waitFor();
});

scenario("locked", "a locked collector asks for a token and never shows it", async (tally) => {
  const page = await tally.open();
  await says(page.getByRole("alert"), "Sign in to go on");
  await tally.signIn("wrong");
  await says(page.getByRole("alert"), "Wrong token");
  await tally.signIn(` ${tally.world.token} `);
  await tally.flame().find("secret_work");
  assert((await tally.download("Folded stacks")).includes("secret_work"));
  await tally.button("Export").click();
  await says(page.locator(".command"), "Bearer $TALLY_TOKEN");

  await tally.button("Sign out").click();
  await says(tally.main, "You have signed out");
  assert.equal(await tally.rows("Functions").count(), 0);
  await page.goto(`${tally.world.url}/#token=${tally.world.token}`);
  await tally.flame().find("secret_work");
  await tally.urlHas({ token: null });
});
