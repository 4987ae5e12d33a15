import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { says } from "../dashboard";
import { scenario } from "../scenario";

scenario("opened", "an export opens on its own data, with its annotations", async (tally) => {
  const page = await tally.open();
  await tally.flame().find("serve");
  await says(page.getByRole("note"), /saved file.* only host=web-1/);
  await page.getByRole("img", { name: "New version: checkout 1.5" }).waitFor();
  await tally.point("Timeline", 15.5 / 20);
  await says(tally.tooltip, "<b>paged</b>");

  await tally.button("Export").click();
  const saved = page.waitForEvent("download");
  await tally.button("Recording, for tally-collector --open").click();
  const file = await readFile(await (await saved).path());
  assert.equal(file.subarray(0, 4).toString("hex"), "28b52ffd");
  await page.keyboard.press("Escape");

  await tally.link("Counters").click();
  await tally.surface("page-faults").getByRole("img", { name: "<b>paged</b>" }).waitFor();
});
