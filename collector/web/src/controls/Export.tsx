/** Takes what is on the page away: as a file, or as the curl command that fetches it. */
import { Fragment } from "preact";
import { useState } from "preact/hooks";
import { curl, query, withParameters, type Call } from "../api/call";
import { download } from "../api/client";
import { useAction } from "../api/useAction";
import { token } from "../state/token";
import type { View } from "../state/view";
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
  recording: ["Recording, for tally-collector --open", "tally"],
} as const;
type Format = keyof typeof FORMATS;

/** One thing that is on the page. */
export interface Exportable {
  title: string;
  call: Call;
  formats: Format[];
}

/** All that is selected, with every event, for a colleague to open later. */
export function evidenceOf(view: View): Exportable {
  return {
    title: "The whole selection",
    call: query("export", view, { event: "" }),
    formats: ["recording"],
  };
}

/** JSON is the default of every route that has a choice. */
const inFormat = ({ call }: Exportable, format: Format) =>
  withParameters(call, { format: format === "json" || format === "recording" ? "" : format });

/** The command is for the file that was last downloaded, or else the first. */
function Files({ parts }: { parts: Exportable[] }) {
  const { run, failure } = useAction();
  const [chosen, setChosen] = useState<{ title: string; format: Format } | null>(null);
  const save = (part: Exportable, format: Format) => {
    const filename = `tally-${part.call.path.split("/")[0]}.${FORMATS[format][1]}`;
    setChosen({ title: part.title, format });
    run(() => download(inFormat(part, format), filename));
  };
  const part = parts.find(({ title }) => title === chosen?.title) ?? parts[0];
  const format = part.formats.find((each) => each === chosen?.format) ?? part.formats[0];
  return (
    <div class="export">
      {parts.map((each) => (
        <Fragment key={each.title}>
          <h3>{each.title}</h3>
          <div class="options" role="group" aria-label={each.title}>
            {each.formats.map((format) => (
              <button key={format} onClick={() => save(each, format)}>
                {FORMATS[format][0]}
              </button>
            ))}
          </div>
        </Fragment>
      ))}
      {failure && <Problem failure={failure} />}
      <h3>From a terminal</h3>
      <Command
        text={curl(inFormat(part, format), location.href, Boolean(token.value))}
        label="Copy as curl"
      />
    </div>
  );
}

export function Export({ parts }: { parts: Exportable[] }) {
  return <Menu label="Export">{() => <Files parts={parts} />}</Menu>;
}
