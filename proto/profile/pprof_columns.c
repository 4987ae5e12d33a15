#include "proto/profile/pprof_columns.h"

#define NO_COLUMN SIZE_MAX

/* As the profilers of Go, Java, Node, Python, Rust and .NET, and eBPF agents, spell them. */
static const char *const of_cpu[] = { "cpu", "CPU", "cpu-time", "cpu_time", "cpu-clock", NULL };
static const char *const of_samples[] = { "samples",	 "sample", "cpu-samples",
					  "cpu_samples", "",	   NULL };

bool tally_column_is_of_samples(const char *name)
{
	return g_strv_contains(of_samples, name);
}

bool tally_column_is_of_cpu(const char *name)
{
	return g_strv_contains(of_cpu, name);
}

const char *column_of_event(const char *event)
{
	if (g_str_equal(event, "cpu-clock"))
		return of_cpu[0];
	return g_str_equal(event, "wall-clock") ? "wall" : event;
}

bool tally_column_is_level(const char *name)
{
	/* Go's names, and those of the heap profiles of gperftools, jemalloc and Node. */
	static const char *const levels[] = { "goroutine", "goroutines", "threadcreate",
					      "space",	   "objects",	 NULL };

	return g_str_has_prefix(name, "inuse") || g_strv_contains(levels, name);
}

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

uint64_t import_set_unit(TallyImport *import, const char *unit)
{
	g_autofree char *lower = g_ascii_strdown(unit, -1);

	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		if (g_strv_contains(units[i].spellings, lower)) {
			import->unit = g_strdup(units[i].base);
			return units[i].scale;
		}
	}
	import->unit = g_strndup(lower, TALLY_MAX_LABEL_BYTES);
	return 1;
}

static size_t find(const Pprof__Profile *profile, const char *const *names)
{
	for (size_t i = 0; i < profile->n_columns; i++)
		if (g_strv_contains(names, pprof_string(profile, profile->columns[i]->name)))
			return i;
	return NO_COLUMN;
}

static size_t find_one(const Pprof__Profile *profile, const char *name)
{
	return name && *name ? find(profile, (const char *const[]){ name, NULL }) : NO_COLUMN;
}

static size_t find_weight(const Pprof__Profile *profile, const char *event, bool wants_cpu)
{
	size_t usual = find_one(profile, pprof_string(profile, profile->default_column));
	size_t samples = find(profile, of_samples), named = find_one(profile, event);

	if (named == NO_COLUMN && wants_cpu)
		named = find(profile, of_cpu);
	if (named != NO_COLUMN)
		return named;
	/* Where the file prefers its sample counts, its weights are still the ones to keep. */
	return usual == NO_COLUMN || usual == samples ? profile->n_columns - 1 : usual;
}

bool pprof_choose_columns(const Pprof__Profile *profile, struct importer *importer,
			  struct pprof_columns *columns, GError **error)
{
	const struct tally_import_push *push = importer->options->push;
	TallyImport *import = importer->import;
	bool wants_cpu = import->event && (g_str_has_prefix(import->event, "cpu-clock") ||
					   g_str_has_prefix(import->event, "task-clock"));

	columns->weight = find_weight(profile, push ? push->column : import->event, wants_cpu);

	const Pprof__Column *column = profile->columns[columns->weight];
	const char *name = pprof_string(profile, column->name);
	bool is_of_cpu = g_strv_contains(of_cpu, name),
	     is_count = g_strv_contains(of_samples, name);
	bool takes_period = is_count && profile->period > 0 && profile->period_type &&
			    *pprof_string(profile, profile->period_type->name) &&
			    g_strcmp0(import->event, name) != 0;

	columns->samples = find(profile, of_samples);
	/* A file with several kinds of column counts samples for its CPU time alone. */
	if (columns->samples == NO_COLUMN || (!is_of_cpu && find(profile, of_cpu) != NO_COLUMN))
		columns->samples = columns->weight;
	if (takes_period) {
		column = profile->period_type;
		name = pprof_string(profile, column->name);
	}
	columns->scale = is_count && !takes_period && push
				 ? import_set_bare_unit(importer)
				 : import_set_unit(import, pprof_string(profile, column->unit));
	if (!push && tally_column_is_level(name))
		import->aggregation = TALLY_AGGREGATION(LEVEL);
	if (!import->event)
		import->event =
			g_strdup(g_strv_contains(of_cpu, name) || g_strv_contains(of_samples, name)
					 ? IMPORT_USUAL_EVENT
					 : name);
	if (wants_cpu && g_str_equal(import->unit, TALLY_UNIT_BYTES))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the profile has no column of CPU time, and '%s' is in bytes\n"
				  "  leave out the event, or name that column",
				  name);
	return !takes_period ||
	       !__builtin_mul_overflow(columns->scale, profile->period, &columns->scale) ||
	       tally_fail(error, TALLY_ERROR_INVALID, "the profile's period passes 64 bits as %s",
			  import->unit);
}
