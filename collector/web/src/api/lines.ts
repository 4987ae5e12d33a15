/** The answer of /v1/lines. Shares are of the function's total. */
import type { Answer } from "./types";

interface Costs {
  self: number;
  total: number;
  self_share: number | null;
  total_share: number | null;
}

export interface LineCost extends Costs {
  source_file: string | null;
  line: number;
  /** The heaviest few places in code that was inlined at this line. */
  inlined: { name: string; source_file: string | null; line: number | null; self: number }[];
}

export interface LineGap extends Costs {
  reason: string;
  message: string;
  advice: string | null;
  file: string | null;
  build_id: string | null;
}

export interface FunctionLines extends Answer {
  function: { name: string; self: number; total: number } | null;
  lines: LineCost[];
  other_lines: number;
  without_lines: LineGap[];
  build_ids: string[];
}
