/*
 * Advice that names a setting, and so depends on who reads it.
 *
 * A rule gives the wording for a server's answer. That names the fields of a capture and the keys
 * of the agent, and never a flag that only `record` has. The commands then reword it.
 */
#pragma once

#include <glib.h>

enum advice {
	ADVICE_RING_FULL,
	ADVICE_STALLED,
	ADVICE_FELL_BEHIND,
	ADVICE_SHORT_LIVED,
	ADVICE_FIXED_PERIOD,
	ADVICE_NO_STACK,
	ADVICE_DEEP_STACK,
	ADVICE_BROKEN_FRAME,
	ADVICE_LABEL_LIMIT,
	ADVICE_STRIPPED,
	ADVICE_BATCHES_MISSING,
	ADVICE_KINDS
};

const char *advice_text(enum advice advice);
/* Rewords each advice that came from advice_text() for someone who makes recordings. */
void advice_reword_for_recording(GArray *findings);
