/* Which hosts and versions a group ran on just before a step, in the bucket that holds it, and just
 * after. */
#pragma once

#include "collector/regressions/regressions.h"

enum { SCENE_BEFORE, SCENE_DURING, SCENE_AFTER, SCENE_BUCKETS };

typedef struct Scene Scene;

/* `query` is of one group, and of SCENE_BUCKETS buckets. */
Scene *scene_read(const struct grid_query *query, GError **error);
void scene_free(Scene *scene);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

/*
 * Fills in `change` if that label changed. Returns how far the change had come in the middle
 * bucket, from 0 to 1, or NaN if there was none.
 */
double scene_version_change(const Scene *scene, int label, struct version_change *change);
size_t scene_count_hosts(const Scene *scene, int bucket);
/* The set of struct source_info whose hosts were there only before, or only after. */
GHashTable *scene_passing_sources(const Scene *scene);
