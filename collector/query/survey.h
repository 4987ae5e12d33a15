/*
 * Who could have reported on a selection, and what they did report: every source of its captures,
 * with the facts of those that it selects. Sources that it does not select are here too, since a
 * host that came back under other labels is not silent.
 */
#pragma once

#include "collector/query/selection.h"
#include "collector/store/source.h"

struct reading {
	const char *event;
	unsigned position, group;
	bool primary;
	struct tally_facts facts;
};

struct surveyed {
	struct store_source is;
	struct store_span span; /* without its lists of events */
	bool selected;		/* by the captures and the selector */
	bool has_event;		/* one that was asked for */
	GArray *readings;	/* in order of position; NULL if it has none in the range */
};

typedef struct Survey {
	const Selection *selection;
	GPtrArray *sources; /* in order of agent, host, capture, run and time */
	GHashTable *by_id;
	GStringChunk *text;
	size_t bytes;
} Survey;

/* The sources alone. */
Survey *survey_of_sources(const Selection *selection, GError **error);
/* The sources and their facts. */
Survey *survey_take(const Selection *selection, GError **error);
void survey_free(Survey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Survey, survey_free)

/* Reads the facts, in place of any that it has. */
bool survey_read_facts(Survey *survey, GError **error);

/* NULL for a source that is newer than the survey. */
const struct surveyed *survey_find(const Survey *survey, uint64_t id);
bool survey_is_empty(const Survey *survey);
/* The sum of the primary readings of `event`. */
struct tally_facts survey_total(const Survey *survey, const char *event);

static inline size_t surveyed_n_readings(const struct surveyed *source)
{
	return source->readings ? source->readings->len : 0;
}

static inline const struct reading *surveyed_reading(const struct surveyed *source, size_t index)
{
	return &g_array_index(source->readings, struct reading, index);
}

/* The facts that have seen most of its windows, or NULL. */
const struct tally_facts *surveyed_fullest_facts(const struct surveyed *source);

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
