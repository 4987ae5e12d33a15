/* cmocka, with the headers that it needs first, and assertions on errors. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tally/base/error.h"

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			fail_msg("\"%s\" does not contain \"%s\"", text, part);                    \
	} while (0)

/* `error` is set and says `part`. Clears it. */
#define assert_error(error, part)                                                                  \
	do {                                                                                       \
		assert_contains((error) ? (error)->message : "no error", part);                    \
		g_clear_error(&(error));                                                           \
	} while (0)

static inline void assert_no_error(const GError *error)
{
	if (error)
		fail_msg("%s", error->message);
}

/* For g_log_set_handler(). */
static inline void ignore_log(const char *domain, GLogLevelFlags level, const char *text,
			      void *context)
{
}
