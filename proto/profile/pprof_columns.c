#include "proto/profile/pprof_columns.h"

static const struct {
	const char *spellings[5], *base;
	uint64_t scale;
} units[] = {
	{ { "", "count", "samples", "objects" }, TALLY_UNIT_COUNT, 1 },
	{ { "nanoseconds", "nanosecond", "ns" }, TALLY_UNIT_NS, 1 },
	{ { "microseconds", "microsecond", "us", "\u03bcs" }, TALLY_UNIT_NS, NS_PER_US },
	{ { "milliseconds", "millisecond", "ms" }, TALLY_UNIT_NS, NS_PER_MS },
	{ { "seconds", "second", "sec", "s" }, TALLY_UNIT_NS, NS_PER_S },
	{ { "hours", "hour", "hr" }, TALLY_UNIT_NS, 3600 * NS_PER_S },
	{ { "bytes", "byte", "b" }, TALLY_UNIT_BYTES, 1 },
	{ { "kilobytes", "kilobyte", "kb" }, TALLY_UNIT_BYTES, KIB },
	{ { "megabytes", "megabyte", "mb" }, TALLY_UNIT_BYTES, MIB },
	{ { "gigabytes", "gigabyte", "gb" }, TALLY_UNIT_BYTES, GIB },
};

char *pprof_base_unit(const char *unit, uint64_t *scale)
{
	g_autofree char *lower = g_ascii_strdown(unit, -1);

	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		if (g_strv_contains(units[i].spellings, lower)) {
			*scale = units[i].scale;
			return g_strdup(units[i].base);
		}
	}
	*scale = 1;
	return g_strndup(lower, TALLY_MAX_LABEL_BYTES);
}

Tally__Aggregation pprof_aggregation(const char *column)
{
	/* Go's names, and those of the heap profiles of gperftools, jemalloc and Node. */
	static const char *const levels[] = { "goroutine", "goroutines", "threadcreate",
					      "space",	   "objects",	 NULL };

	if (g_str_has_prefix(column, "inuse") || g_strv_contains(levels, column))
		return TALLY_AGGREGATION(LEVEL);
	return TALLY_AGGREGATION(SUM);
}
