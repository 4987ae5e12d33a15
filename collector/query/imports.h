/* Where another tool's profile may be stored. */
#pragma once

#include "collector/query/selection.h"

/*
 * Fails if agents use the capture, or if it already holds the event in another unit. Queries keep
 * these apart too, since an agent can take the name later.
 */
bool imports_check_capture(const struct query_context *context, const char *capture,
			   const char *event, struct store_measure measure, GError **error);
