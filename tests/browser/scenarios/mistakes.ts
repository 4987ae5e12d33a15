/** Input that is half-typed or wrong, and how the page words what is wrong with it. */
import assert from "node:assert/strict";
import { moment } from "../../../collector/web/src/text/time";
import { readTime } from "../../../collector/web/src/text/typedTime";
import { says } from "../dashboard";
import { scenario, seeded, slowScenario } from "../scenario";

scenario("shop", "a bad filter or search says what is wrong, in place", async (tally) => {
  const page = await tally.open({ ...tally.minutes(10, 20), trust: "open" });
  const beside = page.locator(".filter").getByRole("alert");
  await tally.filter().fill("{host=");
  await tally.filter().blur();
  await says(beside, "no value for host");
  assert.equal(await tally.filter().inputValue(), "{host=");
  await tally.urlHas({ match: null });

  await tally.applyFilter("host=~(");
  await says(beside, "The filter cannot be read");
  await tally.applyFilter("hots=web-1");
  await says(beside, /^The filter names 'hots'.*did you mean 'host'/);
  await says(tally.trust, "Label not applied");
  assert.doesNotMatch(await tally.main.innerText(), /\/v1\/|selection_ignored|match names/);

  await tally.button("Clear").click();
  await page.getByRole("searchbox").fill("/mem(cpy/");
  await says(page.locator(".graphs").getByRole("alert"), "Not a regular expression");
  assert.doesNotMatch(await tally.main.innerText(), /% matches/);
});

slowScenario("shop", "a time is typed as the page shows it, in the page's zone", async (tally) => {
  const page = await tally.open({}, { timezoneId: "Asia/Kolkata" });
  await page.getByTitle("Time range").click();
  const apply = async (from: string, to: string) => {
    await page.getByLabel("From").fill(from);
    await page.getByLabel("To", { exact: true }).fill(to);
    await page.keyboard.press("Enter");
  };
  await apply("31 Feb 10:00", "now");
  await says(page.getByRole("alert"), "'31 Feb 10:00' is not a time");
  await apply("5 Sept 2021 10:00:00", "09:00");
  await says(page.getByRole("alert"), "From must be before To");
  await apply("5 Sept 2021 10:00:00", "11:30");
  await tally.urlHas({ from: "2021-09-05T04:30:00Z", to: "2021-09-05T06:00:00Z" });
  await says(page.getByTitle("Time range"), /^5 Sept? 2021 10:00:00 – 11:30:00$/);
});

scenario("none", "any time that the page writes is read back", () => {
  const random = seeded(3);
  for (let round = 0; round < 2000; round++) {
    const beside = 1_700_000_000 + random(100_000_000);
    const time = beside + random(10 ** (1 + random(8)));
    const read = readTime(moment(time, beside), beside);
    // Compared as text, since an hour comes twice when the clocks go back.
    assert.equal(moment(Date.parse(read ?? "") / 1000, 0), moment(time, 0));
  }
  const wrong = ["", "soon", "24:00", "10:60", "5 Foo 10:00", "2026-13-01", "2026", "10:00 pm"];
  assert.deepEqual(
    wrong.filter((text) => readTime(text, 0) !== null),
    [],
  );
});
