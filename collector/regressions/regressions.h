/*
 * Finds the functions whose cost stepped up and stayed up, in each service of a selection.
 * docs/regressions.md describes the method.
 */
#pragma once

#include "collector/regressions/grid.h"
#include "collector/store/labels.h"

#define REGRESSIONS_DEFAULT_BY SERVICE_LABEL
#define REGRESSIONS_DEFAULT_LIMIT 100

/* The labels whose change shows a deploy. */
enum { VERSION_BUILD_ID, VERSION_SERVICE, VERSION_LABELS };
extern const char *const version_labels[VERSION_LABELS];

struct version_change {
	char *before, *after; /* both NULL unless it changed */
};

struct regression {
	char *function;
	enum tally_kind kind;
	enum tally_measure measure;
	GStrv labels;	    /* a value for each label of `by` */
	GPtrArray *related; /* the names of the functions that rose with it, and are not listed */
	int64_t time_ns, time_error_ns;
	/* Its weight in a second, at the traffic that came after the step. */
	double before, after;
	double share_of_group; /* the step, over what the group cost without it */
	double p;
	struct version_change versions[VERSION_LABELS];
	struct tally_range base_range, range; /* that a diff should compare */
};

typedef struct Regressions {
	Answer answer;
	const char *const *by;
	struct grid_range range;
	int64_t hold_ns;	    /* how long a step must have lasted */
	size_t n_groups, n_scanned; /* all, and those with data in enough buckets */
	size_t n_series;	    /* that were tested */
	GArray *found;		    /* struct regression, the largest first */
	bool truncated;
} Regressions;

/* `by` is NULL-terminated, and must outlive the result. */
bool regressions_query(Regressions *result, Selection *selection, const char *const *by,
		       size_t limit, GError **error);
void regressions_clear(Regressions *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Regressions, regressions_clear)

/* What a weight in a second is multiplied by to show it. Nanoseconds in a second become cores. */
static inline double regressions_scale(const Regressions *result)
{
	return g_strcmp0(result->answer.measure.unit, TALLY_UNIT_NS) == 0 ? 1.0 / NS_PER_S : 1;
}
