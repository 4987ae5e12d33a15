import assert from "node:assert/strict";
import { says } from "../dashboard";
import { scenario } from "../scenario";

scenario("live", "a fresh collector and agent show a flame graph at once", async (tally) => {
  await tally.open({ match: "comm=dashboard-load" });
  await says(tally.rows("Functions").first(), /^\w+ \d/);
  await tally.flame().find("main");
  await says(tally.trust, /Sampled \d/);
  await tally.link("Fleet").click();
  await says(tally.rows("Hosts"), /^real-1 live \d+s ago/);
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

scenario("live", "a capture that cannot run says why", async (tally) => {
  const page = await tally.open({ view: "captures", token: tally.world.token });
  await page.getByLabel("Duration").fill("soon");
  await tally.button("Start capture").click();
  await says(page.getByRole("alert"), "soon");

  await page.getByLabel("Duration").fill("20s");
  await page.getByLabel("Events", { exact: true }).fill("no-such-event");
  await tally.button("Start capture").click();
  await says(tally.rows("Hosts of the capture"), /real-1 failed .*no-such-event/);
  await says(page.locator(".watch .caution"), "no-such-event");
  await tally.link("Open profile").waitFor({ state: "detached" });
  assert(!(await tally.main.innerText()).includes(tally.world.token));
});
