#include "tally/base/error.h"

#include <stdio.h>

#include "tally/base/text.h"

static const struct kind {
	unsigned status;
	const char *name;
} kinds[] = {
	[TALLY_ERROR_FAILED] = { 500, "failed" },
	[TALLY_ERROR_INVALID] = { 400, "invalid" },
	[TALLY_ERROR_UNAUTHORIZED] = { 401, "unauthorized" },
	[TALLY_ERROR_FORBIDDEN] = { 403, "forbidden" },
	[TALLY_ERROR_NOT_FOUND] = { 404, "not_found" },
	[TALLY_ERROR_METHOD] = { 405, "method_not_allowed" },
	[TALLY_ERROR_CONFLICT] = { 409, "conflict" },
	[TALLY_ERROR_GONE] = { 410, "gone" },
	[TALLY_ERROR_TOO_LARGE] = { 413, "too_large" },
	[TALLY_ERROR_UNSUPPORTED] = { 422, "unsupported" },
	[TALLY_ERROR_BUSY] = { 429, "busy" },
	[TALLY_ERROR_UNAVAILABLE] = { 503, "unavailable" },
	[TALLY_ERROR_DEADLINE] = { 504, "deadline" },
};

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

static const struct kind *kind_of(const GError *error)
{
	return &kinds[error->domain == TALLY_ERROR ? error->code : TALLY_ERROR_FAILED];
}

unsigned tally_error_status(const GError *error)
{
	return kind_of(error)->status;
}

const char *tally_error_name(const GError *error)
{
	return kind_of(error)->name;
}

int tally_error_print(const GError *error)
{
	g_autofree char *message = tally_text_message(error->message);

	fprintf(stderr, "%s: %s\n", g_get_prgname(), message);
	return g_error_matches(error, TALLY_ERROR, TALLY_ERROR_INVALID) ? 2 : 1;
}
