/*
 * The costs of chosen functions in each unit along one axis of a diff: hosts, or time. The store
 * sums over the other axis, so no query grows with hosts times buckets.
 */
#pragma once

#include "collector/query/namer.h"
#include "collector/query/noise.h"
#include "collector/query/survey.h"

/* The functions to follow. */
struct chosen {
	Namer *namer;
	enum tally_value value;
	const uint32_t *index_of_name; /* plus one; 0 for the others */
	size_t n_names, n;
};

typedef struct Axis Axis;

/* Both take the surveys in the order of enum tally_side. */
Axis *axis_of_hosts(const Survey *const *surveys, const struct chosen *chosen, GError **error);
Axis *axis_of_time(const Survey *const *surveys, const struct chosen *chosen, GError **error);
void axis_free(Axis *axis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Axis, axis_free)

/* The hosts or the buckets in which the side has samples. */
size_t axis_count(const Axis *axis, enum tally_side side);
/* Whether it has enough units to show any noise. */
bool axis_is_usable(const Axis *axis);
/* All zeros if it is not usable. */
struct noise axis_noise(const Axis *axis, size_t index, bool of_total);
