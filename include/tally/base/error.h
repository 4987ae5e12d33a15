/*
 * The one error convention: a function that can fail returns false or NULL and sets a GError.
 * A message gives the cause on its first line, and may give the remedy on a second, after "\n  ".
 * Only the layer that decides shows it, with tally_error_print() or as an HTTP reply.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define TALLY_ERROR (tally_error_quark())

/*
 * Why something failed. A caller that acts on a failure looks at this, never at the message, so a
 * cause that must be told apart gets a row here. proto/http/errors.c has the status of each.
 */
enum tally_error {
	TALLY_ERROR_FAILED,	     /* a fault of this program or its host, with no cause below */
	TALLY_ERROR_INVALID,	     /* the input is malformed, or contradicts itself */
	TALLY_ERROR_UNKNOWN_FIELD,   /* the input has a field that this program does not know */
	TALLY_ERROR_NEWER_FORMAT,    /* a later release wrote it */
	TALLY_ERROR_UNSUPPORTED,     /* well formed, but this program or host cannot do it */
	TALLY_ERROR_TOO_LARGE,	     /* the input is past a stated limit */
	TALLY_ERROR_UNAUTHENTICATED, /* the caller has not shown who it is */
	TALLY_ERROR_DENIED,	     /* the caller, or this program, lacks the right */
	TALLY_ERROR_NOT_FOUND,
	TALLY_ERROR_WRONG_METHOD, /* the route exists, but not for this method */
	TALLY_ERROR_CONFLICT,	  /* the name or the place is taken */
	TALLY_ERROR_EXPIRED,	  /* it existed, and is no longer kept */
	TALLY_ERROR_DAMAGED,	  /* stored data fails its checks */
	TALLY_ERROR_OVERLOADED,	  /* there is too much work at the moment */
	TALLY_ERROR_NO_SPACE,	  /* the disk, or the share of it that may be used, is full */
	TALLY_ERROR_UNAVAILABLE,  /* something that it depends on is away, and may come back */
	TALLY_ERROR_TIMEOUT,	  /* the work took longer than it may */
	TALLY_ERROR_MEMORY_LIMIT, /* the work needs more memory than it may hold */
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

/* An error of another library's domain counts as FAILED. */
enum tally_error tally_error_cause(const GError *error);
/* Whether the same input may succeed later, since the fault is not in it. */
bool tally_error_is_transient(const GError *error);

/* Writes "program: message" to standard error. Returns the exit status: 2 for bad input, else 1. */
int tally_error_print(const GError *error);
