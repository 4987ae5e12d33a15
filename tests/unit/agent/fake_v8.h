/*
 * A small V8's heap, written by hand. app.js has `outer`, with bytecode and with optimised code,
 * and that code has inlined `inner`.
 */
#pragma once

#include "agent/runtimes/v8/site.h"
#include "tests/unit/agent/fake_process.h"

enum fake_v8_object {
	FAKE_SOURCE = 0x200,
	FAKE_SCRIPT = 0x280,
	FAKE_PATH = 0x300,
	FAKE_OUTER = 0x340, /* each has its scope and its name after it */
	FAKE_INNER = 0x440,
	FAKE_CLOSURE = 0x540,
	FAKE_BYTECODE = 0x580,
	FAKE_CODE = 0x600,
	FAKE_DATA = 0x640,
	FAKE_LITERALS = 0x6c0,
	FAKE_INLINING = 0x700,
	FAKE_POSITIONS = 0x740,
	FAKE_INSTRUCTIONS = 0x800,
	FAKE_INLINED_PC = 0x840,
	FAKE_FREE = 0x900,
};

static inline uint64_t fake_v8_word(size_t object)
{
	return FAKE_PROCESS_BASE + object + 1;
}

void fake_v8_put(size_t offset, uint64_t word);
/* `type` is a string's, and `text` has `length` characters of that width. */
void fake_v8_put_string(size_t object, int type, uint32_t length, const void *text);
/* Writes the memory afresh. */
void fake_v8_reset(void);
/* It lasts until the next call. */
struct v8 *fake_v8_open(void);
/* Runs every reader over the memory. Returns how many frames got a name. */
unsigned fake_v8_exercise(void);
