/* The distinct sets of values that the labels of `by` take, each with a dense index. */
#pragma once

#include "collector/query/source_list.h"

#define MAX_BY_LABELS 8
#define GROUP_OTHER SIZE_MAX /* stands for all groups past a limit */

/* How a series is asked for. */
struct series_options {
	const char *const *by; /* NULL-terminated; at most MAX_BY_LABELS */
	int64_t step_ns;
	size_t limit;
};

typedef struct Grouping {
	const char *const *by;
	size_t n_labels;
	GPtrArray *groups; /* of GStrv */
	GHashTable *index;
} Grouping;

Grouping grouping_new(const char *const *by);
void grouping_clear(Grouping *grouping);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Grouping, grouping_clear)

/* `values` has one for each label. */
size_t grouping_add(Grouping *grouping, const char *const *values);
/* The group of a source's labels, with "" for those of samples. */
size_t grouping_add_source(Grouping *grouping, const struct store_source *source);
/* The group that has the same values, but "" for each label that `blank` holds true of. */
size_t grouping_blank(Grouping *grouping, size_t group, bool (*blank)(const char *label));

/* The groups, as an array of size_t, from the greatest score down and then by their values. */
GArray *grouping_rank(const Grouping *grouping, const long double *scores);
/* A copy of the group's values. For GROUP_OTHER, each is "[other]". */
GStrv grouping_values(const Grouping *grouping, size_t group);
