/*
 * Logging is GLib's: g_message(), g_warning() and g_debug().
 *
 * No warning can flood the log. The first is logged at once. Repeats are counted, and one is logged
 * with the count after 10 s, then after 20 s, and so on up to 10 minutes. A fault that has been
 * quiet for long starts anew. For g_warning(), a repeat is the same text but for its numbers.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define TALLY_LIMITED_LOG_DOMAIN "limited" /* of tally_warn_limited()'s lines */

/* Names the program, and sends each log line to standard error as "program: printable text". */
void tally_log_init(const char *program);

/* The state of one fault. It starts as zeros, and any thread may use it. */
struct tally_log_limit {
	int64_t logged_ns, pause_ns;
	uint64_t skipped;
	unsigned returns;
	bool ongoing; /* as far as the log says */
};

/* For a fault whose text varies, as with a host's name, or whose end is worth a line. */
void tally_warn_limited(struct tally_log_limit *limit, const char *format, ...) G_GNUC_PRINTF(2, 3);
/*
 * Says that the fault is over, and returns whether the log last showed it as ongoing. Its return is
 * logged at once the first few times. After that it counts as one fault that comes and goes.
 */
bool tally_log_limit_reset(struct tally_log_limit *limit);
