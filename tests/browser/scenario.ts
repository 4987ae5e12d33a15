/**
 * A scenario is one test. tests/e2e/collector/test_dashboard.py finds each call of `scenario` in the sources,
 * sets up the world that it names, and has driver.ts run it.
 */
import type { Dashboard } from "./dashboard";

/** A collector with known data, as tests/harness/worlds.py made it. */
export interface World {
  url: string;
  token: string;
  /** The start of its data, in Unix seconds. */
  start: number;
  /** The collector's process and scratch folder, and the agent's program. */
  pid: number;
  folder: string;
  agent: string;
}

type Body = (tally: Dashboard) => Promise<void> | void;

export const scenarios = new Map<string, Body>();

export function scenario(_world: string, name: string, body: Body): void {
  scenarios.set(name, body);
}

/** One that `make test-slow` runs in place of `make test`. */
export const slowScenario = scenario;

/** One that only `make test-long` runs. */
export const longScenario = scenario;

export function seeded(seed: number): (below: number) => number {
  return (below) => (seed = (seed * 48271) % 0x7fffffff) % below;
}
