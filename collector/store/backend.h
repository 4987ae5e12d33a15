/*
 * What a back end implements. Each function is its namesake in store.h, less what store.c has
 * already done for all back ends, as noted. `self` is what open() returned.
 */
#pragma once

#include "collector/store/check.h"
#include "collector/store/eraser.h"

struct store_backend {
	const char *name;
	/* The options and their strings outlive the back end. */
	void *(*open)(const struct store_options *options, GError **error);
	void (*close)(void *self);
	/*
	 * Those in effect, which maintain() moves with horizons_advance(). Asked for by every put
	 * and plan, so it must be quick.
	 */
	bool (*horizons)(void *self, struct horizons *horizons, GError **error);
	/*
	 * The items have passed admission_check(), and read RETRY until it says otherwise. One
	 * batch may be among them twice.
	 */
	bool (*put)(void *self, struct store_item *const *items, size_t n_items, GError **error);
	bool (*facts)(void *self, const struct store_query *query, store_facts_fn each,
		      void *context, GError **error);
	bool (*series_facts)(void *self, const struct store_query *query,
			     store_series_facts_fn each, void *context, GError **error);
	/* `by` is never NULL, and the query has an event. */
	bool (*stacks)(void *self, const struct store_query *query, const char *const *by,
		       TallyTree *tree, store_group_fn each, void *context, GError **error);
	/* No selected source has a window in the range from before the raw horizon. */
	bool (*batches)(void *self, const struct store_query *query, store_batch_fn each,
			void *context, GError **error);
	bool (*spans)(void *self, const struct store_query *query, store_span_fn each,
		      void *context, GError **error);
	/* No body is too large. */
	bool (*put_documents)(void *self, const struct store_document *documents,
			      size_t n_documents, GError **error);
	/* `prefix` is never NULL. */
	bool (*documents)(void *self, const char *kind, const char *prefix, store_document_fn each,
			  void *context, GError **error);
	bool (*put_rollups)(void *self, unsigned tier, int64_t start_ns, GBytes *const *slots,
			    size_t n_slots, GError **error);
	/* There is at least one range. */
	bool (*rollups)(void *self, const struct store_query *query,
			const struct store_rollup_range *ranges, size_t n_ranges,
			store_rollup_fn each, void *context, GError **error);
	bool (*status)(void *self, struct store_status *status, GError **error);
	struct store_repairs (*repairs)(void *self);
	/* Never at the same time as maintain(), and quick if there is nothing to do. */
	bool (*repair)(void *self, GError **error);
	/*
	 * Reads all of a store that is not open, changing nothing, and reports its damage and its
	 * documents of DAMAGE_KIND. False only if it could not look.
	 */
	bool (*check)(const struct store_options *options, Check *check, GError **error);
	/* One thread at a time. */
	bool (*maintain)(void *self, const struct store_clock *clock, bool *more, GError **error);
	/* Never at the same time as maintain(). */
	bool (*rewind)(void *self, const struct horizons *horizons, int64_t now_ns, GError **error);
	/* Each takes one bounded step, never at the same time as maintain(). See eraser.h. */
	enum step_result (*erase)(void *self, struct erasure *erasure, GError **error);
	enum step_result (*purge)(void *self, struct purge *purge, GError **error);
	bool is_shared; /* other collectors may use the store at the same time */
};

extern const struct store_backend sqlite_backend, clickhouse_backend;

static inline const struct store_backend *store_backend_for(const struct store_options *options)
{
	return options->clickhouse_url ? &clickhouse_backend : &sqlite_backend;
}
