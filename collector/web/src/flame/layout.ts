/** Places the frames that are wide enough to see. The work follows the screen, not the profile. */
import type { Frame } from "./frame";

export const ROW_HEIGHT = 20;
const NARROWEST = 2;

/** In CSS pixels. A box with no frame stands for a run of frames too narrow to draw. */
export interface Box {
  frame: Frame | null;
  left: number;
  width: number;
}

/** One list of boxes for each depth, left to right. `focus` and its callers fill the width. */
export function layOut(focus: Frame, width: number): Box[][] {
  const rows: Box[][] = [];
  for (let frame: Frame | null = focus; frame; frame = frame.parent) {
    rows[frame.depth] = [{ frame, left: 0, width }];
  }
  const scale = width / focus.width;
  for (let parents = rows[focus.depth]; ; ) {
    const row: Box[] = [];
    for (const parent of parents) {
      let run: Box | null = null;
      for (const frame of parent.frame?.children ?? []) {
        const box = {
          frame,
          left: (frame.start - focus.start) * scale,
          width: frame.width * scale,
        };
        if (box.width >= NARROWEST) {
          row.push(box);
          run = null;
        } else if (run) run.width += box.width;
        else row.push((run = { ...box, frame: null }));
      }
    }
    if (row.length === 0) return rows;
    rows.push((parents = row));
  }
}

export function boxAt(row: Box[] | undefined, x: number): Box | undefined {
  return row?.find((box) => x >= box.left && x < box.left + box.width);
}

/** The drawn frame one step from `from`: sideways in its row, to its parent, or its widest child. */
export function neighbour(rows: Box[][], from: Frame, across: number, deeper: number): Frame {
  if (deeper < 0) return from.parent ?? from;
  const frames = (rows.at(from.depth + deeper) ?? []).flatMap(({ frame }) => frame ?? []);
  if (deeper === 0) return frames[frames.indexOf(from) + across] ?? from;
  const children = frames.filter((frame) => frame.parent === from);
  return children.sort((a, b) => b.width - a.width).at(0) ?? from;
}
