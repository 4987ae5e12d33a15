/* The labels of a sample, as selectors and `by` see them. */
#pragma once

#include "collector/store/digest.h"
#include "collector/store/source.h"

/* A number, or "" where the CPU is unknown. */
struct tally_digits labels_cpu_text(int32_t cpu);

/* Judges the query's event, and its terms about comm, cgroup, unit, container and pod. */
bool labels_accept_series(const struct store_query *query, const struct series *series);
/* Whether the query selects by CPU, or `by` groups by it. */
bool labels_need_cpu(const struct store_query *query, const char *const *by);
bool labels_accept_cpu(const struct store_query *query, int32_t cpu);

/* The value of any label. */
const char *labels_value(const char *name, const Source *source, const struct series *series,
			 const char *cpu_text);
