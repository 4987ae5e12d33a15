/*
 * The one error convention: a function that can fail returns false or NULL and sets a GError.
 * A message gives the cause on its first line, and may give the remedy on a second, after "\n  ".
 * Only the layer that decides shows it, with tally_error_print() or as an HTTP reply.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define TALLY_ERROR (tally_error_quark())

enum tally_error {
	TALLY_ERROR_FAILED,	  /* 500 */
	TALLY_ERROR_INVALID,	  /* 400, and exit status 2 */
	TALLY_ERROR_UNAUTHORIZED, /* 401 */
	TALLY_ERROR_FORBIDDEN,	  /* 403 */
	TALLY_ERROR_NOT_FOUND,	  /* 404 */
	TALLY_ERROR_METHOD,	  /* 405 */
	TALLY_ERROR_CONFLICT,	  /* 409 */
	TALLY_ERROR_GONE,	  /* 410 */
	TALLY_ERROR_TOO_LARGE,	  /* 413 */
	TALLY_ERROR_UNSUPPORTED,  /* 422 */
	TALLY_ERROR_BUSY,	  /* 429, with Retry-After */
	TALLY_ERROR_UNAVAILABLE,  /* 503, with Retry-After */
	TALLY_ERROR_DEADLINE,	  /* 504 */
};

GQuark tally_error_quark(void);

void tally_error_set(GError **error, enum tally_error code, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* Sets `error` and is false, so that a failure is `return tally_fail(error, ...)`. */
#define tally_fail(...) (tally_error_set(__VA_ARGS__), tally_false())

static inline bool tally_false(void)
{
	return false;
}

/* The HTTP status and the JSON `code`. An error of another domain counts as FAILED. */
unsigned tally_error_status(const GError *error);
const char *tally_error_name(const GError *error);

/* Writes "program: message" to standard error. Returns the exit status that fits. */
int tally_error_print(const GError *error);
