import type { View } from "../../state/view";

/** The parameters that group frames and choose stacks. All are empty unless they change something. */
export function lensOf({ group, focus, ignore }: View): Record<string, string> {
  return { group: group === "file" ? group : "", focus, ignore };
}

export const hasLens = (view: View) => Object.values(lensOf(view)).some(Boolean);
