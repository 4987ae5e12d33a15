/*
 * The labels of a sample, as selectors and `by` see them. A name is the source's if the source has
 * such a label, else the sample's if the source declares it, and else its value is "".
 */
#pragma once

#include "collector/store/series.h"
#include "collector/store/source.h"

#define SERVICE_LABEL "service_name"

/* A number, or "" where the CPU is unknown. */
struct tally_digits labels_cpu_text(int32_t cpu);

/*
 * A bit for each of the query's terms that is about this source's label sets. Sources with the same
 * bits accept the same label sets.
 */
uint32_t labels_sample_terms(const struct store_query *query, const Source *source);
/* Judges those terms. */
bool labels_accept_set(const struct store_query *query, const Source *source,
		       const struct tally_label_set *set);
/* Judges the query's event too. */
bool labels_accept_series(const struct store_query *query, const Source *source,
			  const struct series *series);
/* Whether the query selects by CPU, or `by` groups by it. */
bool labels_need_cpu(const struct store_query *query, const char *const *by);
bool labels_accept_cpu(const struct store_query *query, int32_t cpu);

/* The value of any label. `source` may be NULL where the name is known not to be a source's. */
const char *labels_value(const char *name, const Source *source, const struct tally_label_set *set,
			 const char *cpu_text);
