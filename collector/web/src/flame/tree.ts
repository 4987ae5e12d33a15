/** A merged profile in flat arrays. Node 0 is the root, and a parent comes before its children. */

export const ROOT = 0;
export const NONE = -1;

/** One profile's weights. A node's total is its self plus its children's totals. */
export interface Weights {
  self: Float64Array;
  total: Float64Array;
}

export interface Columns {
  names: string[];
  /** For each name: "user", "kernel", "jit", "process" or "marker". */
  kinds: string[];
  /** For each node, an index into `names`. */
  name: number[];
  parent: number[];
  self: ArrayLike<number>;
  /** The baseline's weights, in a comparison. */
  baseSelf?: ArrayLike<number>;
  /** In a comparison of costs, what brings the baseline to as many hosts and seconds, or runs. */
  baseScale?: number | null;
}

export class CallTree {
  readonly names: string[];
  readonly kinds: string[];
  readonly name: number[];
  readonly parent: number[];
  readonly weights: Weights;
  readonly base: Weights | null;
  readonly baseScale: number | null;
  readonly firstChild: Int32Array;
  readonly nextSibling: Int32Array;

  constructor(columns: Columns) {
    this.names = columns.names;
    this.kinds = columns.kinds;
    this.name = columns.name;
    this.parent = columns.parent;
    this.weights = this.summed(columns.self);
    this.base = columns.baseSelf ? this.summed(columns.baseSelf) : null;
    this.baseScale = columns.baseScale ?? null;
    this.firstChild = new Int32Array(this.name.length).fill(NONE);
    this.nextSibling = new Int32Array(this.name.length).fill(NONE);
    for (let node = this.name.length - 1; node > ROOT; node--) {
      this.nextSibling[node] = this.firstChild[this.parent[node]];
      this.firstChild[this.parent[node]] = node;
    }
  }

  private summed(column: ArrayLike<number>): Weights {
    const self = Float64Array.from(column);
    const total = self.slice();
    for (let node = total.length - 1; node > ROOT; node--) total[this.parent[node]] += total[node];
    return { self, total };
  }

  /**
   * The nodes whose name passes the test and that are not under another that does. Their totals
   * count each sample once, however deep the recursion.
   */
  outermost(passes: (name: string) => boolean): number[] {
    const wanted = this.names.map(passes);
    const covered = new Uint8Array(this.name.length);
    const found: number[] = [];
    for (let node = ROOT + 1; node < covered.length; node++) {
      covered[node] = covered[this.parent[node]];
      if (covered[node] || !wanted[this.name[node]]) continue;
      covered[node] = 1;
      found.push(node);
    }
    return found;
  }

  /** The same weights, with every call of a function moved up to be a child of the root. */
  uprooted(name: string): CallTree {
    const wanted = this.names.map((other) => other === name);
    return new CallTree({
      names: this.names,
      kinds: this.kinds,
      name: this.name,
      parent: this.parent.map((parent, node) => (node && wanted[this.name[node]] ? ROOT : parent)),
      self: this.weights.self,
      baseSelf: this.base?.self,
      baseScale: this.baseScale,
    });
  }
}

export function sumAt(column: Float64Array, nodes: number[]): number {
  let sum = 0;
  for (const node of nodes) sum += column[node];
  return sum;
}
