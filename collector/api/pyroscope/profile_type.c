#include "collector/api/pyroscope/profile_type.h"

#include "tally/wire/event.h"

#define PLAIN_NAME "event"

/* An event's first row gives its id. The later ones are what other senders call it. */
static const struct {
	const char *event, *name, *sample_type, *period;
} known[] = {
	{ "cpu-clock", "process_cpu", "cpu", "cpu:nanoseconds" },
	{ "wall-clock", "wall", "wall", "wall:nanoseconds" },
	{ "alloc_objects", "memory", "alloc_objects", "space:bytes" },
	{ "alloc_space", "memory", "alloc_space", "space:bytes" },
	{ "inuse_objects", "memory", "inuse_objects", "space:bytes" },
	{ "inuse_space", "memory", "inuse_space", "space:bytes" },
	{ "mutex_contentions", "mutex", "contentions", "contentions:count" },
	{ "mutex_delay", "mutex", "delay", "contentions:count" },
	{ "block_contentions", "block", "contentions", "contentions:count" },
	{ "block_delay", "block", "delay", "contentions:count" },
	{ "goroutine", "goroutine", "goroutine", "goroutine:count" },
	{ "goroutine", "goroutines", "goroutine", "goroutine:count" },
	{ "cpu-clock", "wall", "cpu", "wall:nanoseconds" },
};

static char *escape(const char *part)
{
	return g_uri_escape_string(part, "/=", FALSE);
}

char *profile_type_event(const char *name, const char *sample_type)
{
	if (!name || !*name || g_str_equal(name, PLAIN_NAME))
		return g_strdup(sample_type);
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
		if (g_str_equal(known[i].name, name) &&
		    g_str_equal(known[i].sample_type, sample_type))
			return g_strdup(known[i].event);
	return g_strconcat(name, ":", sample_type, NULL);
}

/* Whether the parts around the first colon lead back to this event, and to no other. */
static bool can_split(const char *event, char *const *parts)
{
	g_autofree char *joined =
		parts[0] && parts[1] && *parts[1] ? profile_type_event(parts[0], parts[1]) : NULL;

	return g_strcmp0(joined, event) == 0;
}

/* Grafana divides by the step whatever is in these units, unless it knows the type for a level. */
static const char *undivided_unit(const char *unit)
{
	return g_str_equal(unit, TALLY_UNIT_BYTES) ? "decbytes"
	       : g_str_equal(unit, TALLY_UNIT_NS)  ? "nanos"
						   : unit;
}

char *profile_type_id(const char *event, const char *unit, bool is_level)
{
	g_auto(GStrv) parts = g_strsplit(event, ":", 2);
	bool split = can_split(event, parts);
	g_autofree char *name = escape(split ? parts[0] : PLAIN_NAME);
	g_autofree char *sample_type = escape(split ? parts[1] : event);
	g_autofree char *escaped = escape(unit);

	for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
		if (g_str_equal(known[i].event, event))
			return g_strjoin(":", known[i].name, known[i].sample_type, escaped,
					 known[i].period, NULL);
	return g_strjoin(":", name, sample_type, is_level ? undivided_unit(escaped) : escaped, "",
			 "", NULL);
}

bool profile_type_check(const char *id, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(id, ":", TYPE_PARTS + 1);

	return g_strv_length(parts) == TYPE_PARTS ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "'%.200s' is not the id of a profile type\n"
			  "  choose one such as process_cpu:cpu:nanoseconds:cpu:nanoseconds",
			  id);
}

/* The event and the unit, still escaped. */
static char *identity_of(const char *id)
{
	g_auto(GStrv) parts = g_strsplit(id, ":", TYPE_PARTS);
	g_autofree char *event = NULL;

	if (g_strv_length(parts) < TYPE_PARTS)
		return g_strdup(id);
	event = profile_type_event(parts[TYPE_NAME], parts[TYPE_SAMPLE]);
	return g_strjoin(" ", event, parts[TYPE_UNIT], NULL);
}

bool profile_type_equal(const char *a, const char *b)
{
	g_autofree char *of_a = identity_of(a), *of_b = identity_of(b);

	return g_str_equal(of_a, of_b);
}
