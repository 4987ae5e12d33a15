/*
 * Scans the last day for regressions now and then, so that /metrics can report them without
 * waiting.
 */
#pragma once

#include "collector/query/selection.h"

typedef struct Watch Watch;

/* The context must outlive it. With an interval of 0 it never scans. */
Watch *watch_start(const struct query_context *context, int64_t interval_ns);
void watch_free(Watch *watch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Watch, watch_free)

/* Any thread may call it. */
void watch_metrics(Watch *watch, GString *out);
