/** Where the collector serves one file, makes its data the default view, and says so. */
import { useEffect } from "preact/hooks";
import type { Opened } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { rereadLocation } from "../state/location";
import { changeDefaults, DEFAULT_EVENT } from "../state/view";
import { visible } from "../text/visible";

export function OpenedFile() {
  const opened = useAnswer<{ opened: Opened | null }>({ path: "opened" }, null).answer?.opened;
  useEffect(() => {
    if (!opened) return;
    const { from, to, capture, event } = opened;
    changeDefaults({ from, to, capture, event: event === DEFAULT_EVENT ? "" : event });
    rereadLocation();
  }, [opened]);
  if (!opened) return null;
  return (
    <p class="aside" role="note">
      This is a saved file, which cannot be changed. It holds the time from {opened.from} to{" "}
      {opened.to}
      {opened.match && (
        <>
          , and only <code>{visible(opened.match)}</code>
        </>
      )}
      .
    </p>
  );
}
