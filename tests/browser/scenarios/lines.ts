/** A function's cost by line, and what the page says where there are no lines. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { says } from "../dashboard";
import { scenario, slowScenario } from "../scenario";

scenario("lines", "the page asks for debug info, and then shows lines", async (tally) => {
  const page = await tally.open(tally.minutes(0, 1));
  await tally.rows("Functions").filter({ hasText: "churn" }).click();
  await says(page.getByRole("note"), /^No lines in inlined \(build \w{12}\)\. .* Upload the/);
  await says(tally.main, /curl .* -T FILE 'http:.*\/v1\/symbols'/);

  const { url, token, folder } = tally.world;
  const reply = await fetch(`${url}/v1/symbols`, {
    method: "PUT",
    headers: { Authorization: `Bearer ${token}` },
    body: readFileSync(`${folder}/inlined`),
  });
  assert(reply.ok);
  await page.reload();
  const rows = tally.rows("Lines");
  await says(rows.first(), /^inlined\.c:22 inlined\.c:10 stir 750 ms 75\.0% 750 ms 75\.0%$/);
  await says(rows.last(), /^inlined\.c:21 250 ms 25\.0% 250 ms 25\.0%$/);
  assert.equal(await page.getByRole("note").count(), 0);
  assert(gunzipSync(await tally.download("pprof", "Callees")).includes("inlined.c"));
});

slowScenario(
  "lines",
  "a range past the whole batches says since when lines are kept",
  async (tally) => {
    const page = await tally.open({ from: "-3d", function: "churn" });
    await says(
      page.getByRole("note"),
      /^No lines for this range\. .* only from 2.* Choose a later/,
    );
    assert.equal(await tally.rows("Lines").count(), 0);
  },
);
