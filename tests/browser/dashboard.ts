/** The dashboard as a scenario uses it: one fresh browser profile, and words for what it shows. */
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import type { World } from "./scenario";

const PATIENCE_MS = 60_000;
const ROW_HEIGHT = 20;

/** Retries a check until it holds, and fails with its last complaint. */
export async function eventually(check: () => Promise<void> | void): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; ; ) {
    try {
      await check();
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resume) => setTimeout(resume, 20));
    }
  }
}

export async function says(locator: Locator, expected: RegExp | string): Promise<void> {
  await eventually(async () => {
    const text = (await locator.allInnerTexts()).join(" ").replace(/\s+/g, " ");
    const found = typeof expected === "string" ? text.includes(expected) : expected.test(text);
    assert(found, `expected ${String(expected)} in: ${text.slice(0, 2000)}`);
  });
}

/** Runs in the page. A canvas cannot be read, so each keeps the labels of its latest painting. */
export function recordLabels(): void {
  const context = CanvasRenderingContext2D.prototype;
  for (const method of ["scale", "fillText"] as const) {
    const original = Reflect.get(context, method) as (...values: unknown[]) => void;
    context[method] = function (this: CanvasRenderingContext2D, ...values: unknown[]) {
      const canvas = this.canvas as LabelledCanvas;
      if (method === "scale") canvas.labels = [];
      else canvas.labels?.push(values as Label);
      original.apply(this, values);
    };
  }
}
type Label = [text: string, x: number, y: number];
export type LabelledCanvas = HTMLCanvasElement & { labels?: Label[] };

export class Flame {
  constructor(private readonly canvas: Locator) {}

  private drawn(): Promise<Label[]> {
    return this.canvas.evaluate((canvas: LabelledCanvas) => canvas.labels ?? []);
  }

  /** The labels of one row, counted from the top. */
  async rowIs(row: number, expected: string[]): Promise<void> {
    await eventually(async () => {
      const labels = (await this.drawn()).filter(([, , y]) => Math.floor(y / ROW_HEIGHT) === row);
      assert.deepEqual(
        labels.map(([text]) => text),
        expected,
      );
    });
  }

  /** Where the first frame with this label is, once there is one. */
  async find(label: string): Promise<{ x: number; y: number }> {
    let position = { x: 0, y: 0 };
    await eventually(async () => {
      const drawn = await this.drawn();
      const found = drawn.find(([text]) => text === label);
      assert(found, `no frame ${label} among: ${drawn.map(([text]) => text).join(" | ")}`);
      position = { x: found[1], y: found[2] };
    });
    return position;
  }

  async hover(label: string): Promise<void> {
    await this.canvas.hover({ position: await this.find(label) });
  }

  async click(label: string, button: "left" | "right" = "left"): Promise<void> {
    await this.canvas.click({ position: await this.find(label), button });
  }

  /** The frame's own colour, just left of its label. */
  async colour(label: string): Promise<number[]> {
    return this.canvas.evaluate(
      (canvas: HTMLCanvasElement, { x, y }) => [
        ...(canvas.getContext("2d")?.getImageData(x - 2, y, 1, 1).data ?? []),
      ],
      await this.find(label),
    );
  }
}

export class Dashboard {
  /** Measurements, which are reported and never judged. */
  readonly notes: string[] = [];
  private opened: Page | null = null;
  private readonly misdeeds: string[] = [];

  constructor(
    private readonly browser: Browser,
    readonly world: World,
  ) {}

  get page(): Page {
    assert(this.opened, "the scenario has not opened a page");
    return this.opened;
  }

  async blank(options: BrowserContextOptions = {}): Promise<Page> {
    const context = await this.browser.newContext({
      viewport: { width: 1440, height: 1000 },
      permissions: ["clipboard-read", "clipboard-write"],
      ...options,
    });
    context.setDefaultTimeout(PATIENCE_MS);
    return (this.opened = await context.newPage());
  }

  /** Opens a view, and from then on notes errors, refusals of the policy and outside requests. */
  async open(view: Record<string, string> = {}, options?: BrowserContextOptions): Promise<Page> {
    const page = await this.blank(options);
    page.on("pageerror", (error) => this.misdeeds.push(error.stack ?? error.message));
    page.on("console", (message) => {
      // The browser logs each status of 400 or more, and some scenarios ask for those.
      const expected = message.text().startsWith("Failed to load resource");
      if (message.type() === "error" && !expected) this.misdeeds.push(message.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== this.world.url) this.misdeeds.push(request.url());
    });
    await page.context().addInitScript(recordLabels);
    await page.goto(`${this.world.url}/#${new URLSearchParams(view).toString()}`);
    return page;
  }

  assertWellBehaved(): void {
    assert.deepEqual(this.misdeeds, []);
  }

  async photograph(path: string): Promise<void> {
    await this.opened?.screenshot({ path, fullPage: true }).catch(() => null);
  }

  async close(): Promise<void> {
    await this.opened?.context().close();
  }

  /** The range between two minutes of the world's data. */
  minutes(from: number, to: number): { from: string; to: string } {
    const time = (minute: number) => new Date(1000 * (this.world.start + 60 * minute));
    const written = (minute: number) => time(minute).toISOString().replace(".000", "");
    return { from: written(from), to: written(to) };
  }

  async urlHas(expected: Record<string, string | null>): Promise<void> {
    await eventually(() => {
      const view = new URLSearchParams(new URL(this.page.url()).hash.slice(1));
      for (const [name, value] of Object.entries(expected)) assert.equal(view.get(name), value);
    });
  }

  flame(name = "Flame graph"): Flame {
    return new Flame(this.surface(name).locator("canvas"));
  }

  /** A flame graph, or the part of a chart that takes the pointer. */
  surface(name: string): Locator {
    return this.page.getByRole("application", { name, exact: true });
  }

  rows(table: string): Locator {
    return this.page.locator(`[role=grid][aria-label="${table}"] [role=rowgroup] [role=row]`);
  }

  button(name: string): Locator {
    return this.page.getByRole("button", { name, exact: true });
  }

  link(name: string): Locator {
    return this.page.getByRole("link", { name, exact: true });
  }

  get main(): Locator {
    return this.page.getByRole("main");
  }

  get trust(): Locator {
    return this.page.locator(".trust");
  }

  get tooltip(): Locator {
    return this.page.getByRole("tooltip");
  }

  /** Moves the mouse to a fraction of a chart's width. */
  async point(chart: string, along: number): Promise<void> {
    await this.surface(chart).scrollIntoViewIfNeeded();
    const box = await this.surface(chart).boundingBox();
    assert(box);
    await this.page.mouse.move(box.x + along * box.width, box.y + box.height / 2);
  }

  async drag(chart: string, from: number, to: number): Promise<void> {
    await this.point(chart, from);
    await this.page.mouse.down();
    await this.point(chart, to);
    await this.page.mouse.up();
  }

  async download(format: string, part?: string): Promise<Buffer> {
    await this.button("Export").click();
    const within = part ? this.page.getByRole("group", { name: part, exact: true }) : this.page;
    const [file] = await Promise.all([
      this.page.waitForEvent("download"),
      within.getByRole("button", { name: format, exact: true }).click(),
    ]);
    await this.page.keyboard.press("Escape");
    return readFile(await file.path());
  }

  async signIn(token: string): Promise<void> {
    await this.page.getByLabel("Token", { exact: true }).fill(token);
    await this.page.keyboard.press("Enter");
  }

  filter(name = "Filter"): Locator {
    return this.page.getByRole("combobox", { name, exact: true });
  }

  async applyFilter(text: string, name?: string): Promise<void> {
    await this.filter(name).fill(text);
    await this.page.keyboard.press("Enter");
  }

  /** Asks the collector without the page. */
  async api<T>(path: string, parameters: Record<string, string> = {}): Promise<T> {
    const query = new URLSearchParams(parameters).toString();
    const headers = { Authorization: `Bearer ${this.world.token}` };
    const reply = await fetch(`${this.world.url}/v1/${path}?${query}`, { headers });
    if (!reply.ok) assert.fail(await reply.text());
    return (await reply.json()) as T;
  }

  /** Adds data behind the page's back. */
  async importFolded(stacks: string, parameters: Record<string, string>): Promise<void> {
    const query = new URLSearchParams({ format: "folded", ...parameters }).toString();
    const reply = await fetch(`${this.world.url}/v1/import?${query}`, {
      method: "POST",
      body: stacks,
    });
    assert(reply.ok, await reply.text());
  }
}
