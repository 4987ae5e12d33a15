/** Takes what is on the page away: as a file, or as the curl command that fetches it. */
import { useState } from "preact/hooks";
import { curl, withParameters, type Call } from "../api/call";
import { download, Failure } from "../api/client";
import { token } from "../state/token";
import { Command } from "./Command";
import { Menu } from "./Menu";
import { Problem } from "./States";

const FORMATS = {
  top: ["Table as text", "txt"],
  folded: ["Folded stacks", "folded"],
  pprof: ["pprof", "pb.gz"],
  svg: ["Flame graph as SVG", "svg"],
  csv: ["CSV", "csv"],
  json: ["JSON", "json"],
} as const;

export type Format = keyof typeof FORMATS;
export const PROFILE_FORMATS: Format[] = ["top", "folded", "pprof", "svg", "json"];

/** The command asks for the first of `formats`. JSON is every route's default. */
export function Export({ call, formats = ["json"] }: { call: Call; formats?: Format[] }) {
  const [failure, setFailure] = useState<Failure | null>(null);
  const as = (format: Format) => withParameters(call, { format: format === "json" ? "" : format });
  const save = (format: Format) => {
    setFailure(null);
    download(as(format), `tally-${call.path.split("/")[0]}.${FORMATS[format][1]}`).catch(
      (error: unknown) => setFailure(Failure.from(error)),
    );
  };
  return (
    <Menu label="Export">
      {() => (
        <div class="export">
          <h3>Download</h3>
          <div class="options">
            {formats.map((format) => (
              <button key={format} onClick={() => save(format)}>
                {FORMATS[format][0]}
              </button>
            ))}
          </div>
          {failure && <Problem failure={failure} />}
          <h3>From a terminal</h3>
          <Command
            text={curl(as(formats[0]), location.href, token.value !== "")}
            label="Copy as curl"
          />
        </div>
      )}
    </Menu>
  );
}
