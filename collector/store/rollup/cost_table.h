/*
 * What each service of a rollup spent in each of its larger functions. It has no tree, so a scan
 * can read one for every hour of a week in about the time that a flame graph takes.
 */
#pragma once

#include "collector/store/rollup/summary.h"

/* A function with less than this part of its service's weight is left out. */
#define COST_TABLE_LEAST_PART 4000

/* NULL if the set has not kept its services apart, or if the table would be too large. */
GBytes *cost_table_pack(const SummarySet *set, int level);

struct cost_row {
	struct tally_name name;
	double self, total;
	unsigned depth; /* of its outermost frame; 0 where unknown */
};

/* What both are given is borrowed for the call. */
struct cost_table_reader {
	/* Returns whether to read that service's rows, which then follow. */
	bool (*service)(void *context, const char *name, double samples, double weight);
	void (*row)(void *context, const struct cost_row *row);
	void *context;
};

bool cost_table_read(struct cursor packed, const struct cost_table_reader *reader, GError **error);
