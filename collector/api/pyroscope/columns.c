#include "collector/api/pyroscope/columns.h"

#include <xxhash.h>

#include "collector/api/pyroscope/profile_type.h"

/* Totals since a process began must not be added over time, so they are levels of their own. */
#define CUMULATIVE_SUFFIX "_total"

/* By a column's display name if it has one, which is all that tells Go's mutex from its block. */
static const char *name_of_type(const char *column)
{
	static const struct {
		const char *prefix, *name;
	} names[] = { { "mutex_", "mutex" },
		      { "block_", "block" },
		      { "contentions", "mutex" },
		      { "delay", "mutex" } };

	if (tally_column_is_of_cpu(column))
		return "process_cpu";
	if (g_str_equal(column, "wall"))
		return "wall";
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (g_str_has_prefix(column, names[i].prefix))
			return names[i].name;
	return NULL;
}

static char *event_of(const char *name, const char *column)
{
	return profile_type_event(name, tally_column_is_of_cpu(column) ? "cpu" : column);
}

char *columns_event(const char *column)
{
	return event_of(name_of_type(column), column);
}

static bool is_cumulative(const struct pushed_pprof *pushed, const char *column,
			  const json_t *config)
{
	bool of_allocations = g_str_has_prefix(column, "alloc_");

	return json_is_true(json_object_get(config, "cumulative")) ||
	       (pushed->cumulative == CUMULATIVE_ALLOCATIONS && of_allocations) ||
	       (pushed->cumulative == CUMULATIVE_ALL &&
		(of_allocations || g_str_equal(column, "contentions") ||
		 g_str_equal(column, "delay")));
}

/* `meaning` is the column's own name, or for a column of samples what they are samples of. */
static bool add_column(Push *push, const struct pushed_pprof *pushed, GBytes *file,
		       const char *column, const char *meaning, GError **error)
{
	const json_t *config = json_object_get(pushed->config, column);
	const char *shown = json_string_value(json_object_get(config, "display-name"));
	g_autofree char *plain = event_of(pushed->name ?: name_of_type(shown ?: meaning), meaning);
	bool is_level =
		tally_column_is_level(meaning) ||
		!g_strcmp0(json_string_value(json_object_get(config, "aggregation")), "average");
	bool is_total = !is_level && is_cumulative(pushed, column, config);
	g_autofree char *event = g_strconcat(plain, is_total ? CUMULATIVE_SUFFIX : NULL, NULL);
	struct push_profile profile = pushed->profile;

	profile.event = event;
	profile.details.column = column;
	profile.details.aggregation =
		is_level || is_total ? TALLY_AGGREGATION(LEVEL) : TALLY_AGGREGATION(SUM);
	return push_add_file(push, &profile, file, error);
}

bool columns_add(Push *push, const struct pushed_pprof *given, GBytes *file, GError **error)
{
	g_autoptr(GBytes) plain = push_inflate(push, file, error);
	g_auto(TallyPprofHeader) header = { 0 };
	struct pushed_pprof pushed = *given;
	struct push_profile *profile = &pushed.profile;
	bool has_values = false;

	if (!plain || !tally_pprof_read_header(&header, plain, error))
		return false;
	profile->format = "pprof";
	profile->digest = XXH3_64bits(g_bytes_get_data(plain, NULL), g_bytes_get_size(plain));
	profile->start_unix_ns = profile->start_unix_ns ?: header.start_unix_ns;
	profile->duration_ns = profile->duration_ns ?: header.duration_ns;
	/* A column of samples goes with the others, as their numbers of samples. */
	for (char **column = header.columns; *column; column++) {
		if (tally_column_is_of_samples(*column))
			continue;
		has_values = true;
		if (!add_column(push, &pushed, plain, *column, *column, error))
			return false;
	}
	return has_values || add_column(push, &pushed, plain, header.columns[0] ?: "",
					*header.period_type ? header.period_type : "cpu", error);
}
