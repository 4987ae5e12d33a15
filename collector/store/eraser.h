/*
 * Carries out the tombstones in bounded steps, through a back end's erase() and purge(). Every step
 * may be done twice, so it does not matter where a crash fell, or if two collectors both take it.
 */
#pragma once

#include "collector/store/tiers.h"
#include "collector/store/tombstone.h"

/* An import that is not stored whole after this long is taken for abandoned, and is erased. */
#define ERASER_IMPORT_LEASE_NS (900 * NS_PER_S)

enum step_result { STEP_FAILED, STEP_MORE, STEP_WAITING, STEP_DONE };

/*
 * What a back end's erase() works on. It erases the sources' windows that start in the range: from
 * the raw batches and from every tier, summing the buckets that the range cuts through anew from
 * the tier below. A source with no data left goes too. Receipts stay.
 */
struct erasure {
	const uint64_t *sources;
	size_t n_sources;
	int64_t from_ns, to_ns; /* neither cuts a bucket of the finest tier that is kept there */
	size_t progress;	/* the back end's own; 0 at the first step */
};

/* The buckets of `tier` that lie wholly within the range. */
static inline struct segment erasure_whole_buckets(const struct erasure *erasure, unsigned tier)
{
	int64_t width_ns = tier ? tiers[tier].width_ns : 1;

	return (struct segment){ tier, align_up(erasure->from_ns, width_ns),
				 align_down(erasure->to_ns, width_ns) };
}

/* Gives the starts of the buckets of `tier`, which is not 0, that the range cuts through. */
size_t erasure_cut_buckets(const struct erasure *erasure, unsigned tier, int64_t starts[static 2]);

/*
 * What a back end's purge() works on, after erase(). It removes what is left of the erased data of
 * this range in rollups, dictionaries and free space. The puts that were under way during one of
 * its steps have ended before the next.
 */
struct purge {
	int64_t from_ns, to_ns;
	void *progress; /* the back end's own; NULL at the first step */
	GDestroyNotify free_progress;
};

struct store_backend;
typedef struct Eraser Eraser;

Eraser *eraser_new(Store *store, const struct store_backend *backend, void *self);
void eraser_free(Eraser *eraser);

/* Every put lies between these two calls, and passes the first one's result to the second. */
unsigned eraser_begin_put(Eraser *eraser);
void eraser_end_put(Eraser *eraser, unsigned turn);

/* Takes one step of whatever is due. Never at the same time as another, or as maintenance. */
enum step_result eraser_step(Eraser *eraser, GError **error);
/* Whether the finer tiers must be kept for now, since cut buckets will be summed from them. */
bool eraser_holds_expiry(const Eraser *eraser);

/* eraser_step(), from any thread. */
enum step_result store_erase_step(Store *store, GError **error);
/* Tells the watcher of store_watch(). Only within a step. */
void store_report_erased(Store *store, int64_t from_ns, int64_t to_ns);

/* Saves a new tombstone, which this collector's puts and queries heed from then on. */
bool eraser_submit(Store *store, Tombstone *tombstone, GError **error);
/* Takes steps until the tombstone has reached `state`, or the monotonic deadline has passed. */
enum step_result eraser_finish(Store *store, const Tombstone *tombstone, enum tombstone_state state,
			       int64_t deadline_ns, GError **error);
