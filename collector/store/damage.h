/*
 * What both back ends do about stored data that fails its checksum or cannot be decoded.
 *
 * A query that meets damage skips it with damage_skip(). The back end later repairs it: it rebuilds
 * the data from a finer copy, or else drops it and stores a record of the hole. Either way an
 * answer that lacks data gets the finding `data_damaged`.
 */
#pragma once

#include "collector/store/store.h"

/*
 * If `*failure` is TALLY_ERROR_DAMAGED and the query can do without the data, notes that in the
 * query, clears the failure and returns true.
 */
bool damage_skip(const struct store_query *query, GError **failure);

/* The kind of the documents that record holes. */
#define DAMAGE_KIND "damage"
#define DAMAGE_ANY_SOURCE 0

/* Data that is gone for good: that of the windows that start in [from, to). */
struct damage {
	uint64_t source;
	int64_t from_ns, to_ns;
	bool raw_only; /* only raw batches are missing */
};

/*
 * Collects the holes of one repair. Many are widened into a few, so that their number is bounded.
 */
typedef struct DamageSet DamageSet;

DamageSet *damage_set_new(void);
void damage_set_free(DamageSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DamageSet, damage_set_free)

void damage_set_add(DamageSet *set, struct damage damage);
/*
 * Gives the document of each hole. Store them before the data is dropped, or in the same
 * transaction.
 */
bool damage_set_documents(const DamageSet *set, store_document_fn each, void *context,
			  GError **error);

/* The hole that a document of DAMAGE_KIND records. */
struct damage damage_of_key(const char *key);
/* Such as "the data of the source 00f3... from ... to ...". */
char *damage_describe(const struct damage *damage);

/* Sets `found` if a recorded hole touches the query's range and sources. */
bool damage_find(Store *store, const struct store_query *query, bool in_raw, bool *found,
		 GError **error);
/* Counts the recorded holes, and deletes the records of those whose time has expired. */
bool damage_count(Store *store, uint64_t *n_holes, GError **error);
