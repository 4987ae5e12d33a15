/** Sends calls, and turns every way of failing into a Failure that can be shown. */
import { token } from "../state/token";
import { address, type Call } from "./call";

export class Failure extends Error {
  /** `status` is 0 when no answer came. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  static from(error: unknown): Failure {
    if (error instanceof Failure) return error;
    return new Failure(0, "The collector does not answer\nCheck that it is running and reachable.");
  }

  get wantsToken(): boolean {
    return this.status === 401 || this.status === 403;
  }

  /** Whether the same call may succeed later. */
  get passing(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

async function send(call: Call, signal?: AbortSignal): Promise<Response> {
  const headers = new Headers();
  if (token.value) headers.set("Authorization", `Bearer ${token.value}`);
  if (call.body) headers.set("Content-Type", "application/json");
  const body = call.body && JSON.stringify(call.body);
  const response = await fetch(address(call), { method: call.method, headers, body, signal });
  if (response.ok) return response;
  // A proxy in front of the collector answers with a page of its own.
  const reply = (await response.json().catch(() => ({}))) as { error?: { message?: string } };
  const message = reply.error?.message ?? `The server answered with status ${response.status}`;
  throw new Failure(response.status, message);
}

export async function ask<T>(call: Call, signal?: AbortSignal): Promise<T> {
  return (await (await send(call, signal)).json()) as T;
}

/** A plain link could not carry the token. */
export async function download(call: Call, filename: string): Promise<void> {
  const blob = await (await send(call)).blob();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = filename;
  link.click();
  URL.revokeObjectURL(link.href);
}
