import type { Profile } from "../../api/types";
import { Segments } from "../../controls/Choice";
import { LANGUAGES } from "../../flame/colour";
import { go } from "../../state/location";
import type { View } from "../../state/view";

/** Chooses between a language's frames and native ones, where there are both. */
export function Frames({ view, profile }: { view: View; profile: Profile | null }) {
  const hasLanguage = LANGUAGES.some(([kind]) => profile?.kinds.includes(kind));
  const shown = withFrames(view, profile).frames;
  if (view.frames === "auto" && !hasLanguage) return null;
  return (
    <Segments
      label="Frames"
      value={shown}
      options={[
        ["language", "Language"],
        ["all", "All frames"],
        ["native", "Native"],
      ]}
      onChange={(frames) => go({ frames, zoom: [], function: "" })}
    />
  );
}

/** The view with the frames that the collector chose, if it was left to choose. */
export function withFrames(view: View, profile: Profile | null): View {
  return view.frames === "auto" && profile ? { ...view, frames: profile.frames } : view;
}
