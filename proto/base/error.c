#include "tally/base/error.h"

#include <stdio.h>

#include "tally/base/text.h"

GQuark tally_error_quark(void)
{
	return g_quark_from_static_string("tally-error");
}

void tally_error_set(GError **error, enum tally_error code, const char *format, ...)
{
	va_list arguments;

	if (!error)
		return;
	va_start(arguments, format);
	g_propagate_error(error, g_error_new_valist(TALLY_ERROR, code, format, arguments));
	va_end(arguments);
}

enum tally_error tally_error_cause(const GError *error)
{
	return error->domain == TALLY_ERROR ? (enum tally_error)error->code : TALLY_ERROR_FAILED;
}

bool tally_error_is_transient(const GError *error)
{
	switch (tally_error_cause(error)) {
	case TALLY_ERROR_FAILED:
	case TALLY_ERROR_DAMAGED:
	case TALLY_ERROR_OVERLOADED:
	case TALLY_ERROR_NO_SPACE:
	case TALLY_ERROR_UNAVAILABLE:
	case TALLY_ERROR_TIMEOUT:
		return true;
	default:
		return false;
	}
}

int tally_error_print(const GError *error)
{
	g_autofree char *message = tally_text_message(error->message);
	enum tally_error cause = tally_error_cause(error);

	fprintf(stderr, "%s: %s\n", g_get_prgname(), message);
	return cause == TALLY_ERROR_INVALID || cause == TALLY_ERROR_UNKNOWN_FIELD ? 2 : 1;
}
