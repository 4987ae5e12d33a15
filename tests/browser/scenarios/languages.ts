/** Stacks that have a language's frames among native ones. */
import assert from "node:assert/strict";
import { scenario, slowScenario } from "../scenario";

scenario("odd", "a profile starts on its language, which has its own colour", async (tally) => {
  await tally.open({ capture: "python", ...tally.minutes(0, 1) });
  const flame = tally.flame();
  await flame.rowIs(2, ["py.save"]);
  assert.equal(await tally.button("Language").getAttribute("aria-pressed"), "true");
  const [red, green] = await flame.colour("py.save");
  const [nativeRed, nativeGreen] = await flame.colour("deflate");
  assert(green > red && nativeRed > nativeGreen);

  await tally.button("All frames").click();
  await flame.rowIs(4, ["py.save"]);
  await tally.button("Native").click();
  await flame.rowIs(4, ["deflate"]);
  await tally.urlHas({ frames: "native" });
});

slowScenario("odd", "a native profile offers no choice of frames", async (tally) => {
  await tally.open({ capture: "recursive", ...tally.minutes(0, 1) });
  await tally.flame().rowIs(2, ["main"]);
  assert.equal(await tally.button("Language").count(), 0);
});
