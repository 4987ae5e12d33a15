/** Sends calls. Each has a deadline, and fails only with a Failure. */
import { token } from "../state/token";
import { address, type Call } from "./call";
import { Failure } from "./failure";

/** Well past the collector's default --query-timeout, whose own message says more. */
const DEADLINE_SECONDS = 120;

interface Options {
  signal?: AbortSignal;
  /** In place of the reader's token. */
  bearer?: string;
}

async function refusal(response: Response): Promise<Failure> {
  // A proxy in front of the collector answers with a page of its own.
  const reply = (await response.json().catch(() => ({}))) as { error?: { message?: string } };
  const message = reply.error?.message ?? `The server answered with status ${response.status}`;
  return new Failure(response.status, message);
}

function tooLate({ method }: Call): Failure {
  const remedy = method
    ? "It may still carry this out, so look before you try again."
    : "Check that it is running, or choose a shorter range.";
  return new Failure(0, `The collector did not answer in ${DEADLINE_SECONDS} seconds\n${remedy}`);
}

/** The deadline covers reading the body too. */
async function send<T>(call: Call, read: (response: Response) => Promise<T>, options: Options) {
  const { bearer = token.value } = options;
  const headers: Record<string, string> = {};
  if (bearer) headers.Authorization = `Bearer ${bearer}`;
  if (call.body) headers["Content-Type"] = "application/json";
  const body = call.body && JSON.stringify(call.body);
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(tooLate(call)), 1000 * DEADLINE_SECONDS);
  options.signal?.addEventListener("abort", () => abort.abort());
  try {
    const { signal } = abort;
    const response = await fetch(address(call), { method: call.method, headers, body, signal });
    if (!response.ok) throw await refusal(response);
    return await read(response);
  } catch (error) {
    throw Failure.from(abort.signal.reason ?? error);
  } finally {
    clearTimeout(timer);
  }
}

export function ask<T>(call: Call, options: Options = {}): Promise<T> {
  return send(call, (response) => response.json() as Promise<T>, options);
}

/** Resolves if the collector lets the holder of a token read. An empty one is none. */
export function tryToken(bearer: string): Promise<unknown> {
  return ask({ path: "captures", parameters: { limit: "1" } }, { bearer });
}

/** A plain link could not carry the token. */
export async function download(call: Call, filename: string): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await send(call, (response) => response.blob(), {}));
  link.download = filename;
  link.click();
  URL.revokeObjectURL(link.href);
}
