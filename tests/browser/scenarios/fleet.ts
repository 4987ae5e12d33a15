import { says } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

scenario("shop", "the fleet puts its worst host first, and opens its profile", async (tally) => {
  await tally.open({ view: "fleet", ...tally.minutes(10, 20) });
  const rows = tally.rows("Hosts");
  await says(
    rows.first(),
    /^web-5 stopped degraded Samples lost 20\.0% \d+[sm] ago 8 50\.0% 100% 0\.10% 20 MiB zone=b$/,
  );
  await says(tally.trust, "Lost");
  await tally.button("Load").click();
  await says(rows.first(), /^web-6 .* 60\.0%/);
  await tally.button("1 Degraded").click();
  await says(rows, /^web-5 [^w]*$/);
  await rows.first().click();
  await tally.urlHas({ view: "profile", match: "host=web-5" });
  await tally.flame().find("render");
});

slowScenario("shop", "a host with no data in the range has no load, not zero", async (tally) => {
  await tally.open({ view: "fleet", ...tally.minutes(4, 5), match: "host=web-1" });
  await says(tally.rows("Hosts"), /^web-1 stopped .*– \S+ ago \S+ – 0% – /);
});

slowScenario("shop", "an audit that cannot be fetched is not called empty", async (tally) => {
  const page = await tally.open(tally.minutes(0, 40));
  await page.route(/v1\/audit/, (route) => route.fulfill({ status: 504 }));
  await tally.link("Fleet").click();
  await says(tally.trust, /^Unchecked .*status 504/);
});

slowScenario("mixed", "the worst hosts come first, and any event has a verdict", async (tally) => {
  await tally.open({ view: "fleet" });
  await says(
    tally.rows("Hosts"),
    /^mute silent .* lossy-b live degraded Samples lost 40\.0% .* lossy-a live degraded Samples lost 10\.0% .* gone stopped .* batch live /,
  );
  await says(tally.rows("Hosts"), "unprivileged live sound 0%");
});

slowScenario("mixed", "a host opens its own event, capture and time", async (tally) => {
  const page = await tally.open({ view: "fleet" });
  const work = { unprivileged: "user_work", batch: "nightly_work", gone: "last_work" };
  for (const [host, frame] of Object.entries(work)) {
    await tally.rows("Hosts").getByText(host, { exact: true }).click();
    await tally.flame().find(frame);
    await page.goBack();
  }
});
