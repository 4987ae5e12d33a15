/** Signing in and out, and a collector that stops answering. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { eventually, says } from "../dashboard";
import { slowScenario } from "../scenario";

slowScenario(
  "shop",
  "a frozen collector makes the page stale, and then fails it",
  async (tally) => {
    const page = await tally.open({ from: "-1h" });
    await page.clock.install();
    await page.reload();
    await tally.flame().find("render");
    process.kill(tally.world.pid, "SIGSTOP");
    try {
      // Each jump stands for a wait: for the refresh, for it to be overdue, and for its deadline.
      await eventually(async () => {
        await page.clock.fastForward(3000);
        assert.match(await page.locator(".live").innerText(), /^Stale since .*\d\d:\d\d:\d\d$/);
      });
      await eventually(async () => {
        await page.clock.fastForward(60_000);
        assert.match(
          await tally.main.innerText(),
          /did not answer in 120 seconds.*What follows is from/s,
        );
      });
      await tally.flame().find("render");
    } finally {
      process.kill(tally.world.pid, "SIGCONT");
    }
    await page.clock.fastForward(5000);
    await tally.button("Live").waitFor();
  },
);

slowScenario(
  "shop",
  "signing out takes the data away, even from the collector's owner",
  async (tally) => {
    const page = await tally.open({ ...tally.minutes(10, 20), token: tally.world.token });
    await tally.flame().find("render");
    await tally.button("Sign out").click();
    await says(tally.main, "You have signed out");
    await page.reload();
    await says(tally.main, "You have signed out");
    assert.doesNotMatch(await page.content(), /memcpy|<canvas/);
    await tally.button("Go on without a token").click();
    await tally.flame().find("render");
  },
);

slowScenario("locked", "a link signs in with a token that has a plus sign", async (tally) => {
  assert.match(tally.world.token, /\+/);
  const page = await tally.blank();
  await page.goto(`${tally.world.url}/#token=${tally.world.token}&view=fleet`);
  await says(tally.rows("Hosts"), /^host /);
});

slowScenario(
  "unused",
  "an empty fleet that needs tokens gives a command that works",
  async (tally) => {
    const { token, folder, agent } = tally.world;
    const page = await tally.open({ view: "fleet", token });
    await page.getByLabel("File with the ingest token").fill(join(folder, "token"));
    await says(page.locator(".command"), folder);
    const flags = (await page.locator(".command code").innerText()).replace("sudo tally-agent", "");
    const scratch = '--state "$1" --listen 127.0.0.1:0 --host first --flush 200ms';
    const words = ["-c", `exec "$0" ${flags} ${scratch}`, agent, join(folder, "state")];
    const running = spawn("sh", words, { stdio: "ignore" });
    const ended = once(running, "exit");
    try {
      await says(tally.rows("Hosts"), /^first /);
    } finally {
      running.kill("SIGKILL");
      await ended;
    }
  },
);
