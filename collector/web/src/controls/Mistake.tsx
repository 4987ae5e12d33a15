/** The one way in which an error is written: its cause, where in the input it is, and its remedy. */
import { parseMessage } from "../text/messages";

export function Mistake({ message, remedy = "" }: { message: string; remedy?: string }) {
  const parts = parseMessage(message);
  return (
    <div class="mistake" role="alert">
      <strong>{parts.cause}</strong>
      {parts.pointer && <pre>{parts.pointer}</pre>}
      {(parts.remedy || remedy) && <p>{parts.remedy || remedy}</p>}
    </div>
  );
}
