/** Names that are longer than their column. */
import assert from "node:assert/strict";
import { fittedApart } from "../../../collector/web/src/text/fitted";
import { says, type Dashboard } from "../dashboard";
import { scenario, seeded, slowScenario } from "../scenario";

const LAPTOP = { viewport: { width: 1280, height: 800 } };

async function assertNoneIsClipped(tally: Dashboard): Promise<void> {
  const clipped = await tally
    .rows("Functions")
    .locator(".name")
    .evaluateAll((names) => names.filter((name) => name.scrollWidth > name.clientWidth).length);
  assert.equal(clipped, 0);
}

slowScenario("odd", "the table keeps line numbers in view", async (tally) => {
  await tally.open({ capture: "lines", ...tally.minutes(0, 1) }, LAPTOP);
  await tally.button("Lines").click();
  await says(tally.rows("Functions"), /recompute.* discounts.*:1187 .*:1041 /);
  await assertNoneIsClipped(tally);
});

slowScenario("odd", "long C++ names show the part that differs", async (tally) => {
  await tally.open({ capture: "names", ...tally.minutes(0, 1) }, LAPTOP);
  await says(
    tally.rows("Functions"),
    /^…Invoice[^%]*Stock.* …Invoice[^%]*Price.* …Order[^%]*Stock.* …Order[^%]*Price/,
  );
  await assertNoneIsClipped(tally);
});

scenario("none", "names that differ in two places get labels that differ and fit", () => {
  const words = ["Order", "OrderLine", "int", "unsigned long", "a::B<c, d>"];
  for (let seed = 1; seed <= 200; seed++) {
    const random = seeded(seed);
    const [letters, filler] = [24 + random(40), "std::allocator<char>, ".repeat(random(5))];
    const names = words.flatMap((first) =>
      words.map((second) => `ns::Map<${filler}${first}, ${filler}${second}>::insert`),
    );
    const labels = fittedApart(names, letters);
    const shown = `seed ${seed}:\n${labels.join("\n")}`;
    assert.equal(new Set(labels).size, names.length, shown);
    assert(Math.max(...labels.map(({ length }) => length)) <= letters, shown);
  }
});
