/* Finds where a service's `build_id` or `service_version` changed, from its samples' labels. */
#pragma once

#include "collector/annotations/annotations.h"

/* Appends an Annotation for each change in the selection. */
bool deploys_find(const Selection *selection, GPtrArray *annotations, GError **error);
