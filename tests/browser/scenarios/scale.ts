import assert from "node:assert/strict";
import { says, type Dashboard } from "../dashboard";
import { slowScenario } from "../scenario";

type Gesture = "zoom" | "hover" | "invert" | "search" | "scroll" | "sort";

/** Runs in the page: makes the `i`th gesture of a kind, and waits until it has been drawn. */
async function perform([gesture, i]: [Gesture, number]): Promise<void> {
  const find = (selector: string) => document.querySelector(selector) as HTMLInputElement;
  const mouse = (type: string, row: number) => {
    const { x, y, width } = find(".flame canvas").getBoundingClientRect();
    const at = { clientX: x + ((i + 0.55) / 10) * width, clientY: y + 20 * row + 10 };
    find(".flame canvas").dispatchEvent(new MouseEvent(type, at));
  };
  const gestures: Record<Gesture, () => void> = {
    zoom: () => mouse("click", i % 2 ? 0 : 2),
    hover: () => mouse("mousemove", 3),
    invert: () => find(".graphs [aria-pressed=false]").click(),
    search: () => {
      find("[type=search]").value = i % 2 ? "" : String(i);
      find("[type=search]").dispatchEvent(new Event("input"));
    },
    scroll: () => find(".table").scrollTo(0, 200 * i),
    sort: () => find("[role=columnheader] button").click(),
  };
  gestures[gesture]();
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
}

/** In CPU time of the page's main thread, which a busy machine does not stretch. */
async function measure({ page, notes }: Dashboard, gestures: Gesture[]): Promise<void> {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable");
  const spentMs = async () => {
    const { metrics } = await session.send("Performance.getMetrics");
    return 1000 * (metrics.find(({ name }) => name === "ThreadTime")?.value ?? NaN);
  };
  for (const gesture of gestures) {
    const times = [];
    for (let i = 0; i < 6; i++) {
      const before = await spentMs();
      await page.evaluate(perform, [gesture, i] satisfies [Gesture, number]);
      times.push(Math.round((await spentMs()) - before));
    }
    notes.push(`${gesture}: ${times.join(", ")} ms`);
  }
}

slowScenario("large", "a flame graph of 100,000 nodes works", async (tally) => {
  const page = await tally.open({ capture: "wide", live: "off" });
  await says(tally.main, "100,000 samples");
  assert(!(await tally.main.innerText()).includes("[other]"));
  await measure(tally, ["zoom", "hover", "invert", "search"]);

  // Down to one leaf in 100,000.
  for (const name of ["a7", "b3", "c9", "d0", "e4"]) {
    await tally.flame().click(name);
  }
  await tally.flame().hover("e4");
  await says(page.getByRole("tooltip"), /^e4 Total <0\.01%/);
});

slowScenario("large", "a fleet of 10,000 hosts works", async (tally) => {
  const page = await tally.open({ view: "fleet", live: "off" });
  await says(tally.rows("Hosts").nth(2), /^node-2 /);
  await tally.button("Host").click();
  await page.getByRole("grid").press("End");
  await says(tally.rows("Hosts").last(), /^wide-host /);
  await says(tally.rows("Hosts"), "node-9999 ");
  assert((await tally.rows("Hosts").count()) < 50);
  await measure(tally, ["scroll", "sort", "search"]);

  await page.getByRole("searchbox").fill("node-4242");
  await says(tally.rows("Hosts"), /^node-4242 [^-]*$/);
});

slowScenario("large", "totals past 64 bits keep their shares", async (tally) => {
  await tally.open({ capture: "vast" });
  await says(tally.main, "1,170 y in");
  await says(tally.rows("Functions").first(), /^most 75\.0%/);
});

slowScenario(
  "rolled_up",
  "a graph from rollups says so, and callers read every stack",
  async (tally) => {
    const page = await tally.open(tally.minutes(0, 1));
    const footing = page.locator(".graphs .footing");
    await says(footing, /\[other\].*may be short by up to <?0\.0\d%/);
    await tally.button("Read every stack").click();
    await says(footing, /^[^%]*Use rollups$/);
    await tally.button("Use rollups").click();
    await says(footing, "may be short");
    await tally.rows("Functions").filter({ hasText: "rare" }).click();
    await says(page.locator(".neighbours h2"), "in 10.0% of the selection");
  },
);
