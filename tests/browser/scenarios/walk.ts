/**
 * A seeded walk of clicks, typing and Back. It finds what to do by looking at the page, so it
 * covers every view and control that there is. The page is paused, so that answers hold still.
 */
import assert from "node:assert/strict";
import type { Locator, Page } from "playwright-core";
import { eventually, type Dashboard, type LabelledCanvas } from "../dashboard";
import { assertFiguresMatch } from "../figures";
import { longScenario, seeded, slowScenario } from "../scenario";

type Random = (below: number) => number;
type Move = (target: Locator, random: Random) => Promise<unknown>;

const pick = <T>(items: T[], random: Random) => items[random(items.length)];

const FILTERS = [
  "zone=a",
  "zone=b",
  "host=web-5",
  "comm=api",
  "host=~web-[12]",
  "hots=x",
  "zone",
  "",
];
const SEARCHES = ["mem", "/^(parse|render)$/", "/(/", "web-1", ""];

const click: Move = (target) => target.click();

async function pointIn(target: Locator, random: Random): Promise<{ x: number; y: number }> {
  const box = await target.boundingBox();
  assert(box);
  return { x: ((1 + random(98)) * box.width) / 100, y: ((1 + random(98)) * box.height) / 100 };
}

/** What can be done to which elements. The Live button and those of menus are left alone. */
const MOVES: [selector: string, move: Move][] = [
  ["main a[href^='#']", click],
  ["main button:enabled:not(form *, .menu *, .command *)", click],
  ["header .joined > button:enabled", click],
  ["[role=rowgroup] [role=row]", click],
  [
    "select",
    async (target, random) =>
      target.selectOption({ index: random(await target.locator("option").count()) }),
  ],
  [
    ".selection [role=combobox]",
    async (target, random) => {
      await target.fill(pick(FILTERS, random));
      await target.press(pick(["Enter", "Shift+Tab"], random));
    },
  ],
  [
    "[type=search]",
    async (target, random) => {
      await target.clear();
      await target.pressSequentially(pick(SEARCHES, random));
    },
  ],
  [
    ".flame canvas",
    async (target, random) => {
      const button = pick(["left", "right"] as const, random);
      await target.click({ position: await pointIn(target, random), button });
    },
  ],
  [
    ".surface",
    async (target, random) => {
      const [sourcePosition, targetPosition] = [
        await pointIn(target, random),
        await pointIn(target, random),
      ];
      await target.dragTo(target, { sourcePosition, targetPosition });
    },
  ],
];

/** Runs in the page: all that it shows, or null while an answer is awaited. */
function appearance() {
  if (!document.querySelector("main") || document.querySelector("[aria-busy=true], .loading"))
    return null;
  const all = <T extends Element>(selector: string) => [...document.querySelectorAll<T>(selector)];
  return {
    text: document.body.innerText.replace(/\d+[smhd] ago/g, "a while ago").split("\n"),
    fields: all<HTMLInputElement>(".selection input, [type=search], select").map(
      ({ value }) => value,
    ),
    pressed: all("[aria-pressed=true], [aria-sort$=ing], [aria-selected=true]").map((each) =>
      each.textContent.replace(/\d+[smhd] ago/g, ""),
    ),
    frames: all<LabelledCanvas>(".flame canvas").map(({ labels }) => labels?.map(([text]) => text)),
  };
}

async function assertReloadIsTheSame(page: Page, fresh: Page): Promise<void> {
  await fresh.goto(page.url());
  await fresh.reload();
  await eventually(async () => {
    const [walked, reloaded] = [await page.evaluate(appearance), await fresh.evaluate(appearance)];
    assert(walked, "an answer has not come");
    assert.deepEqual(walked, reloaded);
  });
}

async function step(page: Page, random: Random, canGoBack: boolean): Promise<string> {
  if (canGoBack && random(5) === 0) {
    await page.goBack();
    return "Back";
  }
  for (;;) {
    const [selector, move] = pick(MOVES, random);
    const targets = await page.locator(selector).all();
    if (targets.length === 0) continue;
    const index = random(targets.length);
    await move(targets[index], random);
    return `${selector} number ${index}`;
  }
}

/** Takes some steps from each view's tab in turn. */
async function walk(tally: Dashboard, seed: number, stepsPerView: number): Promise<void> {
  const random = seeded(seed);
  const page = await tally.open({ ...tally.minutes(10, 30), live: "off" });
  const fresh = await page.context().newPage();
  const position = () => page.evaluate<number>("navigation.currentEntry.index");
  const first = await position();
  const check = async (done: string) => {
    tally.notes.push(`${done} -> ${page.url()}`);
    await page.mouse.move(0, 0);
    await page.evaluate(() => (document.activeElement as HTMLElement).blur());
    await assertReloadIsTheSame(page, fresh);
    await eventually(() => assertFiguresMatch(tally));
  };
  await page.locator("nav").waitFor();
  for (const tab of await page.locator("nav a").all()) {
    await tab.click();
    await check("tab");
    for (let i = 0; i < stepsPerView; i++) {
      await check(await step(page, random, (await position()) > first));
    }
  }
  await page.context().close();
}

slowScenario("shop", "a random walk shows the API's figures, and survives reloads", (tally) =>
  walk(tally, 1, 3),
);

longScenario("shop", "longer random walks do too", async (tally) => {
  for (let seed = 2; seed <= 4; seed++) await walk(tally, seed, 8);
});
