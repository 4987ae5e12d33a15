/* Logging is GLib's: g_message(), g_warning() and g_debug(). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Names the program, and sends each log line to standard error as "program: printable text". */
void tally_log_init(const char *program);

/* The state of one kind of warning that may repeat. It starts as zeros, and any thread may use it.
 */
struct tally_log_limit {
	int64_t logged_ns, pause_ns;
	uint64_t skipped;
};

/*
 * Logs the first warning at once. Repeats are counted, and one is logged with the count after 10 s,
 * then after 20 s, and so on up to 10 minutes. A fault that has been quiet for long starts anew.
 */
void tally_warn_limited(struct tally_log_limit *limit, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Says that the fault is over, so that the next is logged at once. False if there was none. */
bool tally_log_limit_reset(struct tally_log_limit *limit);
