/*
 * Divides the sources of a bucket into the groups that get a rollup each.
 *
 * Sources are grouped by their own labels, so that a selector on those takes whole groups. While
 * that makes too many, the label with the most values is disregarded.
 */
#pragma once

#include "collector/store/rollup/cache.h"

/* The sources of one event and one capture, either agents or imports. */
struct event_groups {
	char *event;
	GPtrArray *groups; /* each an array of struct rollup_source */
};

typedef struct {
	GPtrArray *events; /* struct event_groups, of those that have enough samples */
	uint64_t digest;   /* of all their sources' stamps; never 0 */
} Groups;

void groups_clear(Groups *groups);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Groups, groups_clear)

/* `bucket` selects all of one bucket. */
bool groups_read(Groups *groups, const RollupCache *cache, const struct store_query *bucket,
		 GError **error);
