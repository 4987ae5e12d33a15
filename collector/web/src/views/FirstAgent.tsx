/** An empty collector: the command that gives it its first host. */
import { useEffect, useState } from "preact/hooks";
import { shellWord } from "../api/call";
import { tryToken } from "../api/client";
import { Failure } from "../api/failure";
import { Command } from "../controls/Command";
import { token } from "../state/token";

const USUAL_TOKEN_FILE = "/etc/tally/ingest.token";

/** A reader may have signed in to a collector that would have let them, and an agent, in anyway. */
function useNeedsToken(): boolean {
  const [needed, setNeeded] = useState(Boolean(token.value));
  useEffect(() => {
    tryToken("").then(
      () => setNeeded(false),
      (error: unknown) => setNeeded((guess) => guess || Failure.from(error).wantsToken),
    );
  }, []);
  return needed;
}

export function FirstAgent() {
  const needsToken = useNeedsToken();
  const [file, setFile] = useState(USUAL_TOKEN_FILE);
  const collector = new URL(".", location.href).href.replace(/\/$/, "");
  const flags = ["--collector", collector, ...(needsToken ? ["--collector-token-file", file] : [])];
  return (
    <div class="card notice">
      <h2>No agent has reported yet</h2>
      <p>Start one on a host. This page fills in by itself when its first window arrives.</p>
      {needsToken && (
        <label class="token-file">
          Put the collector's ingest token in a file on that host:
          <input
            aria-label="File with the ingest token"
            spellcheck={false}
            value={file}
            onInput={(event) => setFile(event.currentTarget.value)}
          />
        </label>
      )}
      <Command text={`sudo tally-agent run ${flags.map(shellWord).join(" ")}`} />
    </div>
  );
}
