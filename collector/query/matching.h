/*
 * The facts of just those samples that a selector accepts: how their stacks ended, and their
 * weights.
 */
#pragma once

#include "collector/query/source_list.h"

/* Counts the samples of `event` that the selection holds. */
bool matching_count_samples(const SourceList *sources, const char *event, u128 *n_samples,
			    GError **error);

/*
 * Gives each primary reading of `event` its `matching` facts. Data from the first release has no
 * facts by label set, so if they fall short of `n_samples` it gives none, and whole sources stand
 * in.
 */
bool matching_read_facts(SourceList *sources, const char *event, u128 n_samples, GError **error);

/* The sum of those facts. */
struct tally_facts matching_total(const SourceList *sources, const char *event);
