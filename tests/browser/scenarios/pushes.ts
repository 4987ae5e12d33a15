/** Profiles that SDKs pushed. */
import { says } from "../dashboard";
import { scenario } from "../scenario";

scenario("pushed", "heap and lock profiles show with their units and labels", async (tally) => {
  const page = await tally.open({ capture: "sdk", event: "inuse_space", ...tally.minutes(0, 10) });
  await says(tally.rows("Functions").first(), /^cache_3 75\.0% 75\.0% *$/);
  await says(tally.main, /Functions 4(\.0+)? MiB/);
  await says(tally.trust, /Unchecked/);
  await tally.applyFilter("pod=shop-b");
  await says(tally.main, /Functions 1(\.0+)? MiB/);
  await page.getByLabel("Event").selectOption("mutex_delay");
  await says(tally.main, /Threads waiting.*Functions 40(\.0+)? s/);
});
