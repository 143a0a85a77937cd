import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import type { Command } from "./command.js";
import { ConflictError, NotFoundError } from "./errors.js";
import type { Session } from "./session.js";
import type { CommandOptions, Ending, Violation } from "./types.js";

/** How much of each stream is kept between two looks. A hostile tool can print without end. */
const mostKept = 1 << 20;

/** What a command has done since it was last looked at. */
export interface Progress {
  output: string;
  stdout: string;
  stderr: string;
  violations: Violation[];
  ending?: Ending;
}

const nothing = (): Progress => ({ output: "", stdout: "", stderr: "", violations: [] });

function extended(kept: string, more: string): string {
  return kept.length > 2 * mostKept ? `[earlier output was dropped]\n${kept.slice(-mostKept)}${more}` : kept + more;
}

/** A command that a model looks in on from time to time, and may type into. */
export class Running {
  readonly #command: Command;
  readonly #tty: boolean;
  readonly #finished: Promise<void>;
  #progress = nothing();

  constructor(session: Session, argv: string[], options: CommandOptions) {
    const runId = randomUUID();
    this.#command = session.command(runId);
    this.#tty = Boolean(options.tty);
    this.#finished = this.#gather(session, argv, { ...options, runId });
    this.#finished.catch(() => undefined); // the next look throws it, and there may be none
  }

  async look(waitMs: number): Promise<Progress> {
    const timer = new AbortController();
    await Promise.race([this.#finished, setTimeout(waitMs, undefined, { signal: timer.signal })]).finally(() => timer.abort());
    const progress = this.#progress;
    this.#progress = nothing();
    return progress;
  }

  /** Without a terminal, Ctrl-C is still an interrupt. */
  async type(characters: string): Promise<void> {
    const typed = this.#tty ? characters : characters.replaceAll("\u0003", "");
    try {
      if (typed !== characters) await this.#command.signal("INT");
      if (typed) await this.#command.write(typed);
    } catch (error) {
      // It has ended, which the next look shows.
      if (!(error instanceof ConflictError || error instanceof NotFoundError)) throw error;
    }
  }

  async #gather(session: Session, argv: string[], options: CommandOptions): Promise<void> {
    for await (const event of session.stream(argv, { ...options, keepInput: true })) {
      const progress = this.#progress;
      if (event.type === "stdout" || event.type === "stderr") {
        progress.output = extended(progress.output, event.data);
        progress[event.type] = extended(progress[event.type], event.data);
      }
      if (event.type === "violation") progress.violations.push(event);
      if (event.type === "result") progress.ending = event.result;
    }
  }
}
