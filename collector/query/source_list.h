/*
 * Every source of a selection's captures, with the facts that the selected ones reported in its
 * range. Sources that the selector rejects are listed too, because they show that a host which
 * came back under other labels has not gone silent.
 */
#pragma once

#include "collector/query/selection.h"
#include "collector/store/source.h"

/* The facts of one event of one source, summed over the range. */
struct reading {
	const char *event;
	unsigned position, group;
	bool primary;
	struct store_measure measure;
	struct tally_facts facts;
	struct tally_facts *matching; /* see matching.h; NULL where `facts` stands for them */
};

struct source_info {
	struct store_source identity;
	struct store_span span; /* without its lists of events */
	/* Equal for the sources of one machine. It is the agent's id, unless clones share that. */
	const char *machine;
	bool selected;		      /* by the captures, the selector and the choice of imports */
	bool left_out;		      /* it is selected, but implausible; see plausible.h */
	bool has_event;		      /* it has ever had a selected event */
	struct store_measure measure; /* of that event */
	bool has_accounts;	      /* of its cgroups */
	const char *sampled_event;    /* cpu-clock if it has ever sampled that, else any, or NULL */
	GArray *readings;	      /* in order of position; NULL if it has none in the range */
};

typedef struct SourceList {
	const Selection *selection;
	GPtrArray *items; /* struct source_info, in order of agent, host, capture, run and time */
	GHashTable *by_id;
	GStringChunk *text;	 /* holds each string once, so equal strings have equal addresses */
	GHashTable *label_names; /* of every source and its samples, selected or not */
	GHashTable *sampled_cgroups; /* see service_accounts.h */
	size_t bytes;
	bool imports_gave_way;	   /* it selected imports too, but is about the agents */
	size_t n_imports_left_out; /* those of them that are in the range */
} SourceList;

/* Reads the sources without their facts, and settles whether the selection is of imports. */
SourceList *source_list_read_spans(Selection *selection, GError **error);
/* Reads the sources and their facts. */
SourceList *source_list_read(Selection *selection, GError **error);
void source_list_free(SourceList *sources);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SourceList, source_list_free)

/* Reads the facts again, replacing those that the list has. */
bool source_list_read_facts(SourceList *sources, GError **error);

/* NULL for a source that began after the list was read. */
const struct source_info *source_list_find(const SourceList *sources, uint64_t id);
bool source_list_is_empty(const SourceList *sources);
/* Whether the selector accepts only some of the samples of any selected source. */
bool source_list_is_narrowed(const SourceList *sources);
/* The sum of the primary readings of `event`, less those that are left out. */
struct tally_facts source_list_total(const SourceList *sources, const char *event);

static inline size_t source_info_n_readings(const struct source_info *source)
{
	return source->readings ? source->readings->len : 0;
}

static inline const struct reading *source_info_reading(const struct source_info *source,
							size_t index)
{
	return &g_array_index(source->readings, struct reading, index);
}

/* Its primary reading of `event`, or NULL. */
const struct reading *source_info_find_reading(const struct source_info *source, const char *event);
/* The facts of the reading that spans the most windows, or NULL if it has none. */
const struct tally_facts *source_info_fullest_facts(const struct source_info *source);
