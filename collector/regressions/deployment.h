/*
 * Which hosts and versions a group ran on just before a step, in the bucket that holds it, and just
 * after.
 */
#pragma once

#include "collector/regressions/regressions.h"

enum { BEFORE_STEP, DURING_STEP, AFTER_STEP, DEPLOYMENT_BUCKETS };

typedef struct Deployment Deployment;

/* `query` is of one group, and of DEPLOYMENT_BUCKETS buckets. */
Deployment *deployment_read(const struct grid_query *query, GError **error);
void deployment_free(Deployment *deployment);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Deployment, deployment_free)

/*
 * Fills in `change` if that label changed. Returns how far the change had come in the middle
 * bucket, from 0 to 1, or NaN if there was none.
 */
double deployment_version_change(const Deployment *deployment, int label,
				 struct version_change *change);
size_t deployment_count_hosts(const Deployment *deployment, int bucket);
/* The set of struct source_info whose hosts were there only before, or only after. */
GHashTable *deployment_passing_sources(const Deployment *deployment);
