/** Draws the rows of a flame graph that are in view. */
import { themeValue, type Theme } from "../state/theme";
import { fitted } from "../text/fitted";
import type { Matcher } from "../text/search";
import { visible } from "../text/visible";
import { frameColour, swatch } from "./colour";
import type { Frame } from "./frame";
import { ROW_HEIGHT, type Box } from "./layout";

export interface Scene {
  rows: Box[][];
  focus: Frame;
  /** The top of each depth's row, from the top of the canvas. */
  top: (depth: number) => number;
  width: number;
  height: number;
  theme: Theme;
  matches: Matcher | null;
  /** What goes before a frame's name, such as the mark of a significant change. */
  badge?: (frame: Frame) => string;
}

const PADDING = 4;

/** Hatching marks what is not a function, such as [lost], without relying on colour. */
function hatch(context: CanvasRenderingContext2D, box: Box, top: number): void {
  context.save();
  context.beginPath();
  context.rect(box.left, top, box.width - 1, ROW_HEIGHT - 1);
  context.clip();
  context.beginPath();
  for (let x = box.left - ROW_HEIGHT; x < box.left + box.width; x += 7) {
    context.moveTo(x, top + ROW_HEIGHT);
    context.lineTo(x + ROW_HEIGHT, top);
  }
  context.stroke();
  context.restore();
}

export function paint(canvas: HTMLCanvasElement, scene: Scene): void {
  const context = canvas.getContext("2d");
  if (!context) return;
  canvas.width = Math.round(scene.width * devicePixelRatio);
  canvas.height = Math.round(scene.height * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11.5px ${themeValue("mono")}`;
  context.textBaseline = "middle";
  context.strokeStyle = themeValue("hatch");
  const ink = themeValue("text");
  // The font is monospaced, so one measurement fits every label.
  const letterWidth = context.measureText("m").width;

  scene.rows.forEach((row, depth) => {
    const top = scene.top(depth);
    if (top + ROW_HEIGHT < 0 || top > scene.height) return;
    context.globalAlpha = depth < scene.focus.depth ? 0.55 : 1;
    for (const box of row) {
      const { frame, left, width } = box;
      context.fillStyle = frame
        ? frameColour(scene.theme, frame, scene.matches)
        : swatch(scene.theme, "quiet");
      context.fillRect(left, top, width - Math.min(1, width / 4), ROW_HEIGHT - 1);
      if (frame?.kind === "marker") hatch(context, box, top);
      const letters = Math.floor((width - 2 * PADDING) / letterWidth);
      if (!frame || letters < 3) continue;
      const badge = scene.badge?.(frame) ?? "";
      const label = badge + fitted(visible(frame.name), letters - badge.length);
      context.fillStyle = ink;
      context.fillText(label, left + PADDING, top + ROW_HEIGHT / 2, width - PADDING);
    }
  });
}
