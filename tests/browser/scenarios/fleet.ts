import { says } from "../dashboard";
import { scenario } from "../scenario";

scenario("shop", "the fleet puts its worst host first, and opens its profile", async (tally) => {
  await tally.open({ view: "fleet", ...tally.minutes(10, 20) });
  const rows = tally.rows("Hosts");
  await says(
    rows.first(),
    /^web-5 stopped \d+[sm] ago 8 50\.0% 100% 0\.10% 20 MiB degraded samples_lost zone=b$/,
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

scenario("shop", "a host with no data in the range has no load, not zero", async (tally) => {
  await tally.open({ view: "fleet", ...tally.minutes(4, 5), match: "host=web-1" });
  await says(tally.rows("Hosts"), /^web-1 stopped \S+ ago \S+ – 0% – /);
});

scenario("shop", "an audit that cannot be fetched is not called empty", async (tally) => {
  const page = await tally.open(tally.minutes(0, 40));
  await page.route(/v1\/audit/, (route) => route.fulfill({ status: 504 }));
  await tally.link("Fleet").click();
  await says(tally.trust, /^Unchecked .*status 504/);
});
