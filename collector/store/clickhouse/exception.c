#include "collector/store/clickhouse/exception.h"

#include <stdlib.h>

#define MAX_MESSAGE_BYTES 400

/* ClickHouse's own numbers. */
enum {
	UNKNOWN_TABLE = 60,
	UNKNOWN_DATABASE = 81,
	TIMEOUT_EXCEEDED = 159,
	TOO_SLOW = 160,
	MEMORY_LIMIT_EXCEEDED = 241,
	TOO_MANY_PARTS = 252,
	UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE = 286,
	ACCESS_DENIED = 497,
};

/* Those with which it fails when a part's files are not as it wrote them. */
static const long damage_exceptions[] = { 32,  33,  39,	 40,  49,  69,	87,  89, 107,
					  117, 128, 131, 190, 246, 271, 361, 432 };

long ch_exception_read(const char *reply)
{
	return g_str_has_prefix(reply, "Code: ") ? strtol(reply + 6, NULL, 10) : 0;
}

bool ch_exception_awaits_quorum(long exception)
{
	return exception == UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE;
}

bool ch_exception_is_absence(long exception)
{
	return exception == UNKNOWN_TABLE || exception == UNKNOWN_DATABASE;
}

/* The first group of the pattern's first match, or NULL. */
static char *find_in(const char *text, const char *pattern)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

char *ch_exception_damaged_part(long exception, const char *reply)
{
	for (size_t i = 0; i < G_N_ELEMENTS(damage_exceptions); i++)
		if (exception == damage_exceptions[i])
			return find_in(reply, "[Ww]hile reading (?:from )?part (?:[^()]*?/)?"
					      "([\\w-]+(?:_\\d+){3,4})\\b");
	return NULL;
}

char *ch_exception_table(const char *reply)
{
	return find_in(reply, "[/.]([a-z_]+_v\\d+)(?:_local)?[/ ]");
}

bool ch_exception_fail(const char *reply, const char *server, long status, GError **error)
{
	long exception = ch_exception_read(reply);
	g_autofree char *part = ch_exception_damaged_part(exception, reply);
	g_autofree char *message = g_strstrip(g_strndup(reply, MAX_MESSAGE_BYTES));
	enum tally_error code = TALLY_ERROR_UNAVAILABLE;
	const char *cause = "ClickHouse failed";
	const char *remedy = "check that every server of ClickHouse is up, and try again";

	if (part) {
		code = TALLY_ERROR_DAMAGED;
		cause = "ClickHouse cannot read one of its parts";
		remedy = "restore or detach it, as docs/clickhouse.md describes under Damage";
	} else if (exception == TIMEOUT_EXCEEDED || exception == TOO_SLOW) {
		code = TALLY_ERROR_TIMEOUT;
		remedy = "narrow the query's range or its match, or raise --query-timeout";
	} else if (exception == MEMORY_LIMIT_EXCEEDED) {
		code = TALLY_ERROR_MEMORY_LIMIT;
		remedy = "narrow the query's range or its match, or raise max_memory_usage there";
	} else if (exception == TOO_MANY_PARTS) {
		code = TALLY_ERROR_OVERLOADED;
	} else if (ch_exception_is_absence(exception)) {
		cause = CH_ABSENCE;
		remedy = CH_ABSENCE_REMEDY;
	} else if (exception == ACCESS_DENIED) {
		remedy = "grant it to the user; docs/clickhouse.md lists the grants";
	} else if (status == 401 || status == 403) {
		remedy = "check --clickhouse-credentials-file, and that user's rights";
	}
	return tally_fail(error, code, "%s: %s answered %ld: %s\n  %s", cause, server, status,
			  g_strdelimit(message, "\r\n", ' '), remedy);
}

bool ch_push_back(GError **error)
{
	if (!error || !*error)
		return false;

	bool late = (*error)->code == TALLY_ERROR_TIMEOUT;
	if (late || (*error)->code == TALLY_ERROR_MEMORY_LIMIT) {
		g_clear_error(error);
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE,
				"ClickHouse %s\n  check that every server is up and not overloaded",
				late ? "did not answer in time" : "ran out of memory");
	}
	return false;
}
