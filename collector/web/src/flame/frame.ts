/**
 * A box of a flame graph: some nodes of a call tree, merged under one name.
 *
 * Its children are worked out when first asked for. An inverted tree can be thirty times the size
 * of the profile, and this way only the part that is wide enough to see is ever built.
 */
import { NONE, ROOT, sumAt, type CallTree, type Weights } from "./tree";

/** `nodes` is where the frame stands in the tree. `origins` is whose weight each one carries. */
interface Members {
  nodes: number[];
  origins: number[];
}

/** How a graph grows from its root. */
interface Walk {
  tree: CallTree;
  /** Which weight an origin carries. */
  carries: keyof Weights;
  step(members: Members, reach: (node: number, origin: number) => void): void;
}

export class Frame {
  readonly depth: number;
  readonly total: number;
  readonly base: number;
  /** Where it starts and how wide it is, as a share of the whole profile. */
  start = 0;
  readonly width: number;
  private expanded: Frame[] | null = null;

  constructor(
    private readonly walk: Walk,
    private readonly members: Members,
    readonly name: string,
    readonly kind: string,
    readonly parent: Frame | null,
  ) {
    const { weights, base } = walk.tree;
    this.depth = parent ? parent.depth + 1 : 0;
    this.total = sumAt(weights[walk.carries], members.origins);
    this.base = base ? sumAt(base[walk.carries], members.origins) : 0;
    // Both sides of a comparison get room, so that a function which vanished is still drawn.
    this.width = base ? (this.share + this.baseShare) / 2 : this.share;
  }

  get tree(): CallTree {
    return this.walk.tree;
  }

  get share(): number {
    return this.total / (this.tree.weights.total[ROOT] || 1);
  }

  get baseShare(): number {
    return this.base / (this.tree.base?.total[ROOT] || 1);
  }

  /** The two sides of a comparison on one scale: as costs if it has them, else as shares. */
  get sides(): [before: number, after: number] {
    const { baseScale } = this.tree;
    return baseScale === null ? [this.baseShare, this.share] : [this.base * baseScale, this.total];
  }

  /** What was sampled in the function itself. A graph of callers has no such thing. */
  get self(): number | null {
    const { nodes, origins } = this.members;
    return nodes === origins ? sumAt(this.tree.weights.self, nodes) : null;
  }

  /** Callees by name, so that a live graph does not shuffle. Callers are heaviest first. */
  get children(): Frame[] {
    if (this.expanded) return this.expanded;
    const { names, kinds, name } = this.tree;
    const groups = new Map<number, Members>();
    const descends = this.walk.step === toCallees;
    this.walk.step(this.members, (node, origin) => {
      let group = groups.get(name[node]);
      if (!group) {
        const nodes: number[] = [];
        groups.set(name[node], (group = { nodes, origins: descends ? nodes : [] }));
      }
      group.nodes.push(node);
      if (!descends) group.origins.push(origin);
    });
    this.expanded = [...groups]
      .map(([index, group]) => new Frame(this.walk, group, names[index], kinds[index], this))
      .filter((child) => child.width > 0)
      .sort((a, b) => (descends ? 0 : b.width - a.width) || (a.name < b.name ? -1 : 1));
    let start = this.start;
    for (const child of this.expanded) {
      child.start = start;
      start += child.width;
    }
    return this.expanded;
  }

  /** The names that lead here from the root. */
  get path(): string[] {
    return this.parent ? [...this.parent.path, this.name] : [];
  }

  /** The frame at the end of a path, or the deepest one on it that still exists. */
  follow(path: string[]): Frame {
    const child = path.length ? this.children.find(({ name }) => name === path[0]) : undefined;
    return child ? child.follow(path.slice(1)) : this;
  }
}

function toCallees(this: Walk, { nodes }: Members, reach: (node: number, origin: number) => void) {
  const { firstChild, nextSibling } = this.tree;
  for (const node of nodes) {
    for (let child = firstChild[node]; child !== NONE; child = nextSibling[child]) {
      reach(child, child);
    }
  }
}

/** From the root, which nothing calls, each stack is entered at its innermost frame. */
function toCallers(this: Walk, members: Members, reach: (node: number, origin: number) => void) {
  members.nodes.forEach((node, i) => {
    const origin = members.origins[i];
    const next = node === ROOT ? origin : this.tree.parent[node];
    if (next !== ROOT) reach(next, origin);
  });
}

export function topDown(tree: CallTree): Frame {
  const nodes = [ROOT];
  const walk: Walk = { tree, carries: "total", step: toCallees };
  return new Frame(walk, { nodes, origins: nodes }, "all", "process", null);
}

export function inverted(tree: CallTree): Frame {
  const origins: number[] = [];
  tree.weights.self.forEach((self, node) => {
    if (self > 0 || tree.base?.self[node]) origins.push(node);
  });
  const walk: Walk = { tree, carries: "self", step: toCallers };
  return new Frame(walk, { nodes: origins.map(() => ROOT), origins }, "all", "process", null);
}

/**
 * Both graphs have the function as their root, and its total as their width. As the collector has
 * it, a recursive stack's caller is that of the outermost call, and its callee that of the innermost.
 */
export function neighbours(tree: CallTree, name: string): { callers: Frame; callees: Frame } {
  const kind = tree.kinds[tree.names.indexOf(name)];
  const rooted = (of: CallTree, step: Walk["step"]) => {
    const nodes = of.outermost((other) => other === name);
    const origins = step === toCallees ? nodes : [...nodes];
    return new Frame({ tree: of, carries: "total", step }, { nodes, origins }, name, kind, null);
  };
  return { callers: rooted(tree, toCallers), callees: rooted(tree.uprooted(name), toCallees) };
}
