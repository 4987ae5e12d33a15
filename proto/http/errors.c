#include "proto/http/errors.h"

static const struct {
	unsigned status;
	const char *code;
} replies[] = {
	[TALLY_ERROR_FAILED] = { 500, "failed" },
	[TALLY_ERROR_INVALID] = { 400, "invalid" },
	[TALLY_ERROR_UNKNOWN_FIELD] = { 400, "invalid" },
	[TALLY_ERROR_NEWER_FORMAT] = { 422, "unsupported" },
	[TALLY_ERROR_UNSUPPORTED] = { 422, "unsupported" },
	[TALLY_ERROR_TOO_LARGE] = { 413, "too_large" },
	[TALLY_ERROR_UNAUTHENTICATED] = { 401, "unauthorized" },
	[TALLY_ERROR_DENIED] = { 403, "forbidden" },
	[TALLY_ERROR_NOT_FOUND] = { 404, "not_found" },
	[TALLY_ERROR_WRONG_METHOD] = { 405, "method_not_allowed" },
	[TALLY_ERROR_CONFLICT] = { 409, "conflict" },
	[TALLY_ERROR_EXPIRED] = { 410, "gone" },
	[TALLY_ERROR_DAMAGED] = { 500, "failed" },
	[TALLY_ERROR_OVERLOADED] = { 429, "busy" },
	[TALLY_ERROR_NO_SPACE] = { 503, "unavailable" },
	[TALLY_ERROR_UNAVAILABLE] = { 503, "unavailable" },
	[TALLY_ERROR_TIMEOUT] = { 504, "deadline" },
	[TALLY_ERROR_MEMORY_LIMIT] = { 422, "unsupported" },
};

unsigned error_status(const GError *error)
{
	return replies[tally_error_cause(error)].status;
}

const char *error_code(const GError *error)
{
	return replies[tally_error_cause(error)].code;
}
