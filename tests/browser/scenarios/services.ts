import { says } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

scenario("services", "services open from the fleet, with the worst first", async (tally) => {
  const page = await tally.open({ view: "fleet", ...tally.minutes(0, 4) });
  await tally.link("See each service").click();
  await says(
    tally.rows("Services"),
    /^checkout 0\.50 150\.0% 20\.0% 0% – 200 MiB 0\.5 search 6\.00 0% 0% 0% – 2 GiB – In no service /,
  );
  await tally.rows("Services").first().getByLabel("Throttled over the range").waitFor();
  await tally.rows("Services").first().click();
  await tally.urlHas({ view: "profile", match: "service_name=checkout" });
  await tally.flame().find("pay");
  await page.keyboard.press("t");
  await says(tally.main, /CPU quota reached.* held the selection back for 360\.0+ s/);
});

slowScenario("services", "idle threads can be hidden, and their share is given", async (tally) => {
  const page = await tally.open({ capture: "waits", event: "wall-clock", ...tally.minutes(0, 4) });
  await tally.flame().find("idle_in_pool");
  await says(page.locator(".idle-threads"), /That would hide 1\.5 min, 90\.0% of the time/);
  await tally.button("Hide idle threads").click();
  await tally.urlHas({ match: "thread_idle!=true" });
  await says(tally.rows("Functions").first(), /^wait_for_lock /);
  await says(page.locator(".idle-threads"), /This hides 1\.5 min, 90\.0% of the time/);
  await tally.button("Hide idle threads").click();
  await tally.flame().find("idle_in_pool");
});

slowScenario("live", "one click starts a wall-clock capture of a selection", async (tally) => {
  await tally.open({ match: "service_name=dashboard-load", token: tally.world.token });
  await tally.button("Capture its wall clock for 30 s").click();
  await says(tally.rows("Hosts of the capture"), "real-1 running");
  await tally.link("Open profile").click();
  await tally.urlHas({ view: "profile", event: "wall-clock" });
  await tally.flame().find("main");
  await tally.link("Captures").click();
  await tally.rows("Captures").first().click();
  await tally.button("Stop").click();
  await says(tally.rows("Captures").first(), /stopped/);
});
