/** Runs scenarios in one browser: a line of JSON asks for each, and a line of JSON answers. */
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { chromium, type Browser } from "playwright-core";
import { Dashboard } from "./dashboard";
import { scenarios, type World } from "./scenario";
import "./scenarios/captures";
import "./scenarios/compare";
import "./scenarios/counters";
import "./scenarios/fleet";
import "./scenarios/hostile";
import "./scenarios/incident";
import "./scenarios/languages";
import "./scenarios/libraries";
import "./scenarios/lines";
import "./scenarios/logic";
import "./scenarios/mistakes";
import "./scenarios/names";
import "./scenarios/profile";
import "./scenarios/pushes";
import "./scenarios/regressions";
import "./scenarios/scale";
import "./scenarios/services";
import "./scenarios/session";
import "./scenarios/shell";
import "./scenarios/walk";

interface Order {
  name: string;
  world: World;
  /** Where a failure leaves its picture. */
  screenshot: string;
}

/** Chromium would otherwise call home, which stalls on a machine with no network. */
const OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];

async function run(browser: Browser, { name, world, screenshot }: Order) {
  const tally = new Dashboard(browser, world);
  try {
    const body = scenarios.get(name);
    if (!body) throw new Error(`driver.ts does not import the scenario "${name}"`);
    await body(tally);
    tally.assertWellBehaved();
    return { failure: null, notes: tally.notes };
  } catch (error) {
    await tally.photograph(screenshot);
    return { failure: `${inspect(error)}\nsee ${screenshot}`, notes: tally.notes };
  } finally {
    await tally.close();
  }
}

async function main(executablePath: string) {
  const browser = await chromium.launch({ executablePath, args: OFFLINE });
  for await (const line of createInterface(process.stdin)) {
    console.log(JSON.stringify(await run(browser, JSON.parse(line) as Order)));
  }
  await browser.close();
}

void main(process.argv[2]);
