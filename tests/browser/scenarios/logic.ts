/** The dashboard's arithmetic and text handling, which need no page. */
import assert from "node:assert/strict";
import type { Buckets } from "../../../collector/web/src/api/types";
import { absences, trimmed } from "../../../collector/web/src/charts/series";
import { inverted, neighbours, topDown, type Frame } from "../../../collector/web/src/flame/frame";
import { layOut } from "../../../collector/web/src/flame/layout";
import { CallTree } from "../../../collector/web/src/flame/tree";
import { formatView, parseView } from "../../../collector/web/src/state/view";
import { fitted } from "../../../collector/web/src/text/fitted";
import { duration, percent, points } from "../../../collector/web/src/text/quantity";
import {
  complete,
  disjoint,
  draft,
  following,
  withTerm,
} from "../../../collector/web/src/text/selector";
import { earlier, secondsAgo } from "../../../collector/web/src/text/time";
import { scenario, seeded } from "../scenario";

const NAMES = ["all", "a", "b", "c", "d"];

/** A tree with recursion, and the same profile as a list of stacks. */
function randomProfile(seed: number) {
  const random = seeded(seed);
  const columns = { names: NAMES, kinds: NAMES, name: [0], parent: [-1], self: [0] };
  const stacks = [{ frames: [] as string[], weight: 0 }];
  for (let node = 1; node < 60; node++) {
    const [parent, name, weight] = [random(node), 1 + random(4), random(3) * random(50)];
    columns.parent.push(parent);
    columns.name.push(name);
    columns.self.push(weight);
    stacks.push({ frames: [...stacks[parent].frames, NAMES[name]], weight });
  }
  return { tree: new CallTree(columns), stacks };
}

/** Each frame must weigh what the stacks that start with its path do, and none may be absent. */
function assertDraws(frame: Frame, stacks: { frames: string[]; weight: number }[]): void {
  assert.equal(
    frame.total,
    stacks.reduce((sum, { weight }) => sum + weight, 0),
  );
  const going = stacks.filter(({ frames, weight }) => weight && frames.length > frame.depth);
  const names = [...new Set(going.map(({ frames }) => frames[frame.depth]))].sort();
  assert.deepEqual(frame.children.map(({ name }) => name).sort(), names);
  for (const child of frame.children) {
    assertDraws(
      child,
      going.filter(({ frames }) => frames[frame.depth] === child.name),
    );
  }
}

scenario("none", "every graph agrees with the stacks that it was made from", () => {
  for (let seed = 1; seed <= 200; seed++) {
    const { tree, stacks } = randomProfile(seed);
    const cut = (from: typeof stacks, part: (frames: string[]) => string[]) =>
      from.map(({ frames, weight }) => ({ frames: part([...frames]), weight }));
    assertDraws(topDown(tree), stacks);
    assertDraws(
      inverted(tree),
      cut(stacks, (frames) => frames.reverse()),
    );
    const holding = stacks.filter(({ frames }) => frames.includes("b"));
    const { callers, callees } = neighbours(tree, "b");
    assertDraws(
      callers,
      cut(holding, (frames) => frames.slice(0, frames.indexOf("b")).reverse()),
    );
    assertDraws(
      callees,
      cut(holding, (frames) => frames.slice(frames.lastIndexOf("b") + 1)),
    );
  }
});

scenario("none", "boxes never overlap or leave the graph", () => {
  for (let seed = 1; seed <= 200; seed++) {
    const focus = topDown(randomProfile(seed).tree).follow(["b"]);
    for (const row of layOut(focus, 100)) {
      let edge = 0;
      for (const { left, width } of row) {
        assert(left > edge - 1e-6 && left + width < 100 + 1e-6, `seed ${seed}`);
        edge = left + width;
      }
    }
  }
});

scenario("none", "any text survives the URL, and any URL is a view", () => {
  const random = seeded(7);
  const letters = "a &=#%+;\n\"'\\/?é";
  const text = () => Array.from({ length: 1 + random(8) }, () => letters[random(15)]).join("");
  for (let round = 0; round < 500; round++) {
    const view = { ...parseView(text()), match: text(), zoom: [text(), text()] };
    assert.deepEqual(parseView(formatView(view)), view);
  }
});

scenario("none", "selectors are edited term by term", () => {
  assert.equal(withTerm('{host=a, comm="x,y"}', "host", "b c"), ' comm="x,y",host="b c"');
  assert.equal(withTerm("", "unit", "a\\x2db\\xff"), 'unit="a\\\\x2db\\xff"');
  assert.equal(withTerm("pod=~a{1,3}", "pod", "b"), "pod=b");
  assert.equal(complete(draft('zone=a,comm!="py'), "python3"), "zone=a,comm!=python3");
  assert.equal(complete(draft("comm=~g"), "g++"), 'comm=~"g\\\\+\\\\+"');
});

scenario("none", "a baseline's filter follows the selection's but for its own terms", () => {
  assert.equal(following("app=a,v=1", "app=a,v=2", "app=b,v=3,comm=x"), "app=b,comm=x,v=1");
  assert.equal(following("v=1", "host=canary", "host=other,comm=x"), "comm=x,v=1");
  const others = ["zone=b", 'zone!="a"', 'zone="a"', "zone!=b", "zone=~a|b", "host=b", ""];
  assert.deepEqual(
    others.filter((other) => disjoint("zone=a", other)),
    others.slice(0, 2),
  );
});

scenario("none", "figures never round to none or all, and unknown is not zero", () => {
  const shares = [null, 0, 0.0001, 0.5, 0.9999, 1].map((share) => percent(share));
  assert.deepEqual(shares, ["–", "0%", "<0.1%", "50.0%", ">99.9%", "100%"]);
  assert.deepEqual([null, 0, 1500, -2e9].map(duration), ["–", "0", "1.5 µs", "-2 s"]);
  assert.deepEqual([0.02, -0.005, -1e-9].map(points), ["+2.00", "−0.50", "0.00"]);
  assert.equal(secondsAgo("now-1h30m"), 5400);
  assert.deepEqual(earlier({ from: "-15m", to: "now" }, 86400), { from: "-1455m", to: "-1d" });
});

scenario("none", "a label that must be cut loses its outer scopes first", () => {
  const name = "clang::(anonymous namespace)::Set<a::B<int>>::insert";
  const labels = [60, 30, 10, 4].map((letters) => fitted(name, letters));
  assert.deepEqual(labels, [name, "…Set<a::B<int>>::insert", "…insert", "ins…"]);
  assert.equal(fitted("Proxy<one, two, three>::Raw", 16), "…wo, three>::Raw");
  assert.equal(fitted("sort<a::b>", 8), "sort<a:…");
});

scenario("none", "hosts that are cut off by the range or still on their way make no dip", () => {
  const times = [100, 90, 60, 20, 10].map((ago) => Date.now() / 1000 - ago);
  const hosts = [4, 9, 4, 9, 4];
  const buckets = { times, from: "-95s" } as Buckets;
  const lines = [{ label: "", colour: "", values: hosts }];
  const stretches = absences(buckets, hosts);
  const chart = trimmed(
    { times, step: 10, stacked: true, format: String, lines, stretches },
    buckets,
  );
  assert.deepEqual(chart.lines[0].values, [null, 9, 4, 9, null]);
  assert.deepEqual(chart.stretches, [null, null, "partial", null, null]);
});

scenario("none", "a moment in which old and new hosts overlap is not the fleet's size", () => {
  const hosts = [...Array<number>(20).fill(9), 18, 5];
  const marks = absences({ times: hosts.map((_, i) => i), from: "0" } as Buckets, hosts);
  assert.deepEqual(marks, [...Array<null>(21).fill(null), "partial"]);
});
