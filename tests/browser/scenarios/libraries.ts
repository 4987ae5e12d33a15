/** Costs by file, and stacks chosen by a pattern. */
import assert from "node:assert/strict";
import { says } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

scenario(
  "services",
  "one click leads from a library to the services that call it",
  async (tally) => {
    await tally.open({ capture: "libraries", ...tally.minutes(0, 1) });
    await tally.button("Files").click();
    const library = tally.rows("Files").filter({ hasText: "libz.so.1" });
    await says(library, /^libz\.so\.1 50\.0%/);
    await library.click();
    await says(
      tally.rows("Calling services"),
      /^web 4(\.0+)? s 80\.0% 66\.7% db 1(\.0+)? s 20\.0% 33\.3%$/,
    );
    await tally.rows("Calling services").last().click();
    await tally.urlHas({ group: "file", function: "libz.so.1", match: "service_name=db" });
  },
);

slowScenario("services", "patterns keep and drop stacks, in exports too", async (tally) => {
  const page = await tally.open({ capture: "libraries", ...tally.minutes(0, 1) });
  const apply = async (label: string, pattern: string) => {
    await page.getByLabel(label, { exact: true }).fill(pattern);
    await page.keyboard.press("Enter");
  };
  await apply("Focus", "defl");
  await says(tally.main, /50\.0% of the unfiltered/);
  await apply("Ignore", "^web$");
  await says(tally.main, /10\.0% of the unfiltered/);
  assert.match((await tally.download("Folded stacks")).toString(), /^db;main;deflate \d+\n$/);
  await apply("Focus", "nowhere");
  await says(tally.main, /No stack passes the patterns/);
  await apply("Focus", "(");
  await says(tally.main, /Focus: .*no closing \)/);
  await tally.button("Clear patterns").click();
  await tally.urlHas({ focus: null, ignore: null });
  assert.equal(await page.getByLabel("Focus", { exact: true }).inputValue(), "");
});
