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
	size_t text_bytes;
} Grouping;

Grouping grouping_new(const char *const *by);
void grouping_clear(Grouping *grouping);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Grouping, grouping_clear)

/* About how much memory it holds. */
size_t grouping_bytes(const Grouping *grouping);

/* `values` has one for each label. */
size_t grouping_add(Grouping *grouping, const char *const *values);
/* The group of a label set of a source. With NULL for the set, sample labels are "". */
size_t grouping_add_labels(Grouping *grouping, const struct store_source *source,
			   const struct tally_label_set *set);
/* The group with the same values, but `value` for each label whose bit is set in `mask`. */
size_t grouping_replace(Grouping *grouping, size_t group, unsigned mask, const char *value);
/* A mask of the labels that are in `names`, which is NULL-terminated. */
unsigned grouping_mask(const Grouping *grouping, const char *const *names);

/* The groups, as an array of size_t, from the greatest score down and then by their values. */
GArray *grouping_rank(const Grouping *grouping, const long double *scores);
/* A copy of the group's values. For GROUP_OTHER, each is "[other]". */
GStrv grouping_values(const Grouping *grouping, size_t group);
