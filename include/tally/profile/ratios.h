/*
 * What the top functions of one event, the leader, cost in the other events that were read on its
 * samples. Dividing gives ratios such as each function's instructions per cycle.
 */
#pragma once

#include "tally/profile/costs.h"

struct tally_ratio_row {
	char *name;
	enum tally_kind kind;
	u128 samples;  /* the leader's, in the function itself */
	GArray *costs; /* struct tally_cost, one for each event */
};

typedef struct TallyRatioTable {
	GArray *totals; /* u128, one for each event */
	struct tally_ratio_row *rows;
	size_t n_rows;
	struct tally_ratio_row other; /* the self cost that is in no row. Its totals are 0 */
} TallyRatioTable;

/* A table of one event, the leader, with at most `max_rows` rows. It does not keep the profile. */
TallyRatioTable *tally_ratio_table_new(const TallyProfile *leader, size_t max_rows);
void tally_ratio_table_add_event(TallyRatioTable *table, const TallyProfile *profile);
void tally_ratio_table_free(TallyRatioTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyRatioTable, tally_ratio_table_free)

static inline struct tally_cost tally_ratio_cost(const struct tally_ratio_row *row, size_t event)
{
	return g_array_index(row->costs, struct tally_cost, event);
}
