import assert from "node:assert/strict";
import type { Captures } from "../../../collector/web/src/api/types";
import { says, type Dashboard } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

scenario("live", "a fresh collector and agent show a flame graph at once", async (tally) => {
  await tally.open({ match: "comm=dashboard-load" });
  await says(tally.rows("Functions").first(), /^\w+ \d/);
  await tally.flame().find("main");
  await says(tally.trust, /Sampled \d/);
  await tally.link("Fleet").click();
  await says(tally.rows("Hosts"), /^real-1 live .*\d+s ago/);
  await tally.link("Counters").click();
  await tally.surface("context-switches").waitFor();
});

scenario("live", "a capture starts, is watched and stopped, and opens", async (tally) => {
  const page = await tally.open({ view: "captures" });
  await page.getByLabel("Duration").fill("5m");
  await page.getByLabel("Name", { exact: true }).fill("closer");
  await tally.button("Start capture").click();
  await says(page.getByRole("alert"), "Sign in to go on");
  await tally.signIn(tally.world.token);
  await says(tally.rows("Hosts of the capture"), "real-1 running");
  await says(tally.trust, /Sampled \d/);

  await tally.button("Stop").click();
  await says(tally.rows("Captures"), /^closer stopped/);
  await tally.link("Open profile").click();
  await tally.urlHas({ view: "profile", capture: "closer" });
  await tally.flame().find("all");
});

slowScenario("live", "a mistyped event is pointed at, and starts once mended", async (tally) => {
  const page = await tally.open({ view: "captures", token: tally.world.token });
  await page.getByLabel("Duration").fill("soon");
  await tally.button("Start capture").click();
  await says(page.getByRole("alert"), "soon");

  await page.getByLabel("Duration").fill("20s");
  await page.getByLabel("Name", { exact: true }).fill("twice");
  await page.getByLabel("Events", { exact: true }).fill("cpu-clock,no-such-event");
  await tally.button("Start capture").click();
  await says(tally.rows("Hosts of the capture"), /real-1 failed .*no-such-event/);
  assert.deepEqual((await page.locator(".watch pre").innerText()).split("\n"), [
    "cpu-clock,no-such-event",
    "          ^^^^^^^^^^^^^",
  ]);
  await tally.link("Open profile").waitFor({ state: "detached" });
  assert(!(await tally.main.innerText()).includes(tally.world.token));

  await page.getByLabel("Events", { exact: true }).fill("cpu-clock");
  await tally.button("Start capture").click();
  await says(tally.rows("Hosts of the capture"), /real-1 (running|done)/);
});

const openAsAdmin = (tally: Dashboard) =>
  tally.open({ view: "captures", token: tally.world.token });

async function started(tally: Dashboard): Promise<number> {
  return (await tally.api<Captures>("captures", { limit: "1000" })).captures.length;
}

slowScenario("mixed", "a half-typed Hosts filter starts nothing", async (tally) => {
  const page = await openAsAdmin(tally);
  const before = await started(tally);
  await says(tally.main, "It would run on 12 live hosts");
  for (const [typed, complaint] of [
    ["role=", "no value for role"],
    ["{role=web", "closing brace"],
    ["rloe!=web", "did you mean 'role'"],
    ["role=we", "No live host matches"],
  ]) {
    await tally.filter("Hosts").fill(typed);
    await tally.button("Start capture").dispatchEvent("click");
    await says(page.locator(".new-capture"), complaint);
    await says(page.locator(".problem"), /Nothing was started|cannot be read/);
    assert.equal(await tally.filter("Hosts").inputValue(), typed);
  }
  assert.equal(await started(tally), before);
});

slowScenario(
  "mixed",
  "a double click starts one capture, on a share of live hosts",
  async (tally) => {
    const page = await openAsAdmin(tally);
    const before = await started(tally);
    await tally.filter("Hosts").fill("role=web");
    await page.getByLabel("Percent of them").fill("50");
    await page.getByLabel("Duration").fill("10m");
    await says(tally.main, "It would run on 4 of 8 live hosts");
    await tally.button("Start capture").dblclick();
    await says(page.locator(".watch"), "on 50% of role=web for 10m");
    await says(tally.rows("Hosts of the capture"), /^(web-\d pending ?){4}$/);
    // As a second click that comes after the answer would.
    await page.locator(".new-capture form").dispatchEvent("submit");
    await tally.button("Stop").click();
    await says(page.locator(".watch"), /stopped .* for \d+[sm] of 10m/);
    assert.equal(await started(tally), before + 1);
  },
);

slowScenario("mixed", "a mistyped admin token keeps the form", async (tally) => {
  const page = await tally.open({ view: "captures" });
  await page.getByLabel("Name", { exact: true }).fill("kept");
  await tally.button("Start capture").click();
  await tally.signIn("mistyped");
  await says(page.getByRole("alert"), "Wrong token");
  await tally.signIn(tally.world.token);
  await says(page.locator(".watch h2"), "kept");
});

slowScenario("mixed", "a capture opens the data that it has, even if it failed", async (tally) => {
  const page = await openAsAdmin(tally);
  for (const [row, frame] of [
    [/^no-pmu\s*done/, "clocked"],
    [/^crashed\s*failed/, "before_crash"],
  ] as const) {
    await tally.rows("Captures").filter({ hasText: row }).click();
    await tally.link("Open profile").click();
    await tally.flame().find(frame);
    await page.evaluate(() => history.go(-2));
  }
});

slowScenario("mixed", "the list of captures goes on past the fiftieth", async (tally) => {
  const page = await openAsAdmin(tally);
  await tally.link("Older").click();
  await page.reload();
  await says(tally.rows("Captures").last(), /^old-0 stopped .* \d+s of 10m/);
  await tally.link("Newest").click();
  await says(tally.rows("Captures"), "crashed");
});

slowScenario("mixed", "Fleet after a capture's result is the fleet as it is now", async (tally) => {
  await openAsAdmin(tally);
  await tally.rows("Captures").filter({ hasText: "no-pmu" }).click();
  await tally.rows("Hosts of the capture").click();
  await tally.flame().find("clocked");
  await tally.link("Fleet").click();
  await tally.urlHas({ capture: null, event: null, match: null, from: null, to: null });
  await says(tally.main, "14 Hosts 12 Live 1 Silent 1 Stopped");
});
