/*
 * The record of what was given up before its retention ended, so that answers can say so. Each loss
 * is a document, whose key is an agent's ID, or LOSS_OF_ALL.
 */
#pragma once

#include "collector/store/tiers.h"
#include "tally/base/cursor.h"

#define LOSS_KIND "losses"
#define LOSS_OF_ALL ""

struct loss {
	int64_t from_ns, before_ns; /* the samples and counters that are gone */
	int64_t raw_before_ns;	    /* an agent's raw batches are gone up to here */
};

/* A stored format. Empty bytes read as no loss. */
GBytes *loss_pack(const struct loss *loss);
struct loss loss_unpack(struct cursor bytes);

/* Widens the loss to cover the samples and counters of [from, before). */
void loss_extend(struct loss *loss, int64_t from_ns, int64_t before_ns);

/*
 * Gives the latest `before_ns` and `raw_before_ns` of the losses that touch the query's range and
 * sources, or zeros. The time before `since_ns`, where the retention ends, does not count.
 */
bool losses_find(Store *store, const struct store_query *query, int64_t since_ns,
		 struct loss *found, GError **error);
