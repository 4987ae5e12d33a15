/** A flame graph on a canvas the size of its viewport, however deep the stacks go. */
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useWidth } from "../controls/size";
import { Tooltip } from "../controls/Tooltip";
import { useSignal } from "../state/signal";
import { theme } from "../state/theme";
import { percent } from "../text/quantity";
import type { Matcher } from "../text/search";
import { visible } from "../text/visible";
import type { Frame } from "./frame";
import { FrameCard, type Measure } from "./FrameCard";
import { boxAt, layOut, neighbour, ROW_HEIGHT } from "./layout";
import { paint } from "./paint";

interface Props {
  label: string;
  focus: Frame;
  /** With the root at the bottom, as callers are drawn above their function. */
  upward?: boolean;
  maxRows: number;
  measure: Measure;
  matches: Matcher | null;
  badge?: (frame: Frame) => string;
  /** A click, or Enter. */
  onChoose: (frame: Frame) => void;
  /** A click with Shift or the right button, or C. */
  onInspect: (frame: Frame) => void;
}

const ARROWS: Partial<Record<string, [across: number, down: number]>> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

function rootOf(frame: Frame): Frame {
  return frame.parent ? rootOf(frame.parent) : frame;
}

export function FlameGraph(props: Props) {
  const { focus, upward = false, matches, badge } = props;
  const viewport = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const width = useWidth(viewport);
  const colours = useSignal(theme);
  const [scrolled, setScrolled] = useState(0);
  // The mouse is kept as a point and the keyboard as a path, so that both outlive a live refresh.
  const [mouse, setMouse] = useState<{ x: number; y: number } | null>(null);
  const [cursor, setCursor] = useState<string[] | null>(null);

  const rows = useMemo(() => layOut(focus, width), [focus, width]);
  const fullHeight = rows.length * ROW_HEIGHT;
  const height = Math.min(rows.length, props.maxRows) * ROW_HEIGHT;
  /** Turns a depth into a row from the top, and back. */
  const flip = (index: number) => (upward ? rows.length - 1 - index : index);

  useLayoutEffect(() => {
    const top = (depth: number) =>
      (upward ? rows.length - 1 - depth : depth) * ROW_HEIGHT - scrolled;
    const scene = { rows, focus, top, width, height, theme: colours, matches, badge };
    if (canvas.current) paint(canvas.current, scene);
  }, [rows, focus, upward, scrolled, width, height, colours, matches, badge]);

  // A deep zoom would otherwise leave only its callers in view.
  const zoomTop = Math.max(0, focus.depth - Math.floor(props.maxRows / 3)) * ROW_HEIGHT;
  const restingTop = upward ? fullHeight : zoomTop;
  useLayoutEffect(() => viewport.current?.scrollTo(0, restingTop), [restingTop]);

  const frameAt = (point: { x: number; y: number }) => {
    const edge = canvas.current?.getBoundingClientRect();
    if (!edge) return null;
    const depth = flip(Math.floor((point.y - edge.top + scrolled) / ROW_HEIGHT));
    return boxAt(rows[depth], point.x - edge.left)?.frame ?? null;
  };
  const pointed = mouse ? frameAt(mouse) : cursor && rootOf(focus).follow(cursor);
  const box = pointed && rows.at(pointed.depth)?.find(({ frame }) => frame === pointed);
  const boxTop = pointed ? flip(pointed.depth) * ROW_HEIGHT : 0;

  const onClick = (event: MouseEvent) => {
    const frame = frameAt(event);
    if (!frame) return;
    event.preventDefault();
    (event.shiftKey || event.type === "contextmenu" ? props.onInspect : props.onChoose)(frame);
  };

  const moveTo = (frame: Frame) => {
    const top = flip(frame.depth) * ROW_HEIGHT;
    viewport.current?.scrollTo(0, Math.min(top, Math.max(scrolled, top + ROW_HEIGHT - height)));
    setMouse(null);
    setCursor(frame.path);
  };

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const from = box?.frame ?? focus;
    const arrow = ARROWS[event.key];
    if (arrow) moveTo(neighbour(rows, from, arrow[0], upward ? -arrow[1] : arrow[1]));
    else if (event.key === "Enter") props.onChoose(from);
    else if (event.key === "c") props.onInspect(from);
    else return;
    event.preventDefault();
  };

  const edge = box ? canvas.current?.getBoundingClientRect() : null;
  const anchor =
    mouse ?? (box && edge && { x: edge.left + box.left, y: edge.top + boxTop - scrolled + 12 });
  return (
    <div
      class="flame"
      ref={viewport}
      style={{ height }}
      tabIndex={0}
      role="application"
      aria-label={props.label}
      aria-description="Arrow keys move between frames. Enter chooses one, and C shows its callers."
      onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}
      onKeyDown={onKeyDown}
      onBlur={() => setCursor(null)}
    >
      <div style={{ height: fullHeight }}>
        <canvas
          ref={canvas}
          style={{ width, height, cursor: pointed ? "pointer" : "default" }}
          onMouseMove={({ x, y }) => setMouse({ x, y })}
          onMouseLeave={() => setMouse(null)}
          onClick={onClick}
          onContextMenu={onClick}
        />
        {box && <div class="outline" style={{ top: boxTop, left: box.left, width: box.width }} />}
      </div>
      {box && anchor && (
        <Tooltip {...anchor}>
          <FrameCard frame={pointed} focus={focus} measure={props.measure} />
          {pointed.parent && (
            <div class="hint">
              {mouse ? "Right-click" : "Press C"}{" "}
              {pointed.kind === "process" ? "to show only this process" : "for callers and callees"}
            </div>
          )}
        </Tooltip>
      )}
      <div class="unseen" aria-live="polite">
        {!mouse && pointed && `${visible(pointed.name)}, ${percent(pointed.share)}`}
      </div>
    </div>
  );
}
