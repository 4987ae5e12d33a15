/** Every way in which a call can fail, as something that can be shown. */

export class Failure extends Error {
  /** `status` is 0 when no answer came. The message is a cause, then lines of remedy. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** A mistake that the page finds before the collector does. */
  static invalid(message: string): Failure {
    return new Failure(400, message);
  }

  static from(error: unknown): Failure {
    if (error instanceof Failure) return error;
    return new Failure(0, "The collector does not answer\nCheck that it is running and reachable.");
  }

  get wantsToken(): boolean {
    return this.status === 401 || (this.status === 403 && this.message.includes("token"));
  }

  get blamesFilter(): boolean {
    return this.status === 400 && /^(bad|the) selector/.test(this.message);
  }

  /** Whether the same call may succeed later. */
  get passing(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}
