/*
 * Everything that a collector knows, behind one interface with SQLite and ClickHouse back ends.
 *
 * A batch counts exactly once, and is durable before store_put() calls it stored. Filtering and
 * summing happen below this line, and results stream up through callbacks, which run on the
 * caller's thread, borrow their arguments and stop the query by failing. A query gives the whole
 * answer or an error. Any thread may call anything.
 */
#pragma once

#include "tally/base/selector.h"
#include "tally/profile/tree.h"
#include "tally/wire/facts.h"

typedef struct Store Store;

/* Past this percentage of `max_bytes`, data is given up early. */
#define STORE_EVICT_ABOVE 80

/* Where --confirm-expiry was given. */
enum store_confirmation { NOT_CONFIRMED, CONFIRMED_BY_FLAG, CONFIRMED_IN_CONFIG };

struct store_options {
	const char *data_dir;
	const char *clickhouse_url, *clickhouse_cluster;
	const char *clickhouse_credentials_file, *clickhouse_ca_file;
	int64_t retention_ns, raw_retention_ns;
	uint64_t max_bytes, max_sources; /* 0 for no limit */
	enum store_confirmation confirmation;
};

Store *store_open(const struct store_options *options, GError **error);
void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

const struct store_options *store_options(const Store *store);

struct store_item {
	const TallyBatch *batch;
	int64_t received_unix_ns;
	int64_t skew_ns; /* the agent's clock less the collector's; 0 where unknown */
	char *reason;	 /* for REJECTED and RETRY; the caller frees it */
	Tally__Outcome outcome;
	/* The store's own: its new source is past a limit; and room has since been made for it. */
	bool needs_room, has_room;
};

/* Sets each outcome. Concurrent calls commit as a group. A transient error means push back. */
bool store_put(Store *store, struct store_item *items, size_t n_items, GError **error);

/* An unbroken run of one capture on one host, with one set of labels. */
struct store_source {
	uint64_t id;		 /* a hash of the rest: the same on every back end */
	const char *agent, *run; /* hex */
	const char *host, *capture;
	GHashTable *labels;		  /* host, agent, capture and the agent's own */
	char id_text[17];		  /* hex */
	const char *const *sample_labels; /* as TallyBatch has them */
	bool imported; /* from another tool's profile, and not measured by an agent */
	bool pushed;   /* imported, and fed by processes that keep sending; see ingest/push.h */
};

struct store_query {
	int64_t from_ns, to_ns; /* windows that start in [from, to) */
	int64_t step_ns;	/* buckets at multiples of it since the epoch; 0 for one bucket */
	int64_t resolution_ns;	/* set by store_plan(): the grain of the range's edges */
	/*
	 * Set by store_plan(): data that the query selects, from before this time, was given up
	 * although it is within the retention. 0 if the range lost nothing that way. Planning a
	 * query again never lowers it.
	 */
	int64_t expired_before_ns;
	const char *const *captures; /* NULL-terminated; NULL for all */
	const char *event;	     /* NULL for all, but not in store_stacks() */
	const TallySelector *match;
	int64_t deadline_ns; /* monotonic, or 0. Past it, TALLY_ERROR_TIMEOUT */
	size_t max_bytes;    /* or 0. Past it, TALLY_ERROR_MEMORY_LIMIT with advice to narrow it */
	bool without_imports, only_imports;
	/* If set, a source is selected only if this returns true for its id. */
	bool (*keeps_source)(const void *context, uint64_t id);
	const void *keeps_context;
	/* If not NULL, damaged data is skipped and this is set. Else it is TALLY_ERROR_DAMAGED. */
	bool *damaged;
};

/*
 * Cuts the range to the retention, then widens it and the step to what the tiers still kept can
 * cover. Call it first, with `captures` and `match` already set. A step that is a multiple of 1m,
 * 10m, 1h or 1d reads far less than others.
 */
bool store_plan(Store *store, struct store_query *query, GError **error);

/* Fails if the query is past its deadline, or if `bytes` are more than it may hold. */
bool store_query_check(const struct store_query *query, size_t bytes, GError **error);

/* What an event's counts and weights mean. One source has one for each of its events. */
struct store_measure {
	const char *unit;
	Tally__Aggregation aggregation;
};

struct store_facts {
	const struct store_source *source;
	const char *event;
	unsigned position, group;
	bool primary;	   /* the copy that tally_batch_find_reading() picks */
	int64_t bucket_ns; /* without a step, the query's from_ns */
	struct tally_facts facts;
	struct store_measure measure;
};

/* One call for each (source, position, event, bucket). Terms about its samples are ignored. */
typedef bool (*store_facts_fn)(void *context, const struct store_facts *row, GError **error);
bool store_facts(Store *store, const struct store_query *query, store_facts_fn each, void *context,
		 GError **error);

/* What tally_facts_of_label_sets() gives for an event's primary reading, summed. */
struct store_series_facts {
	const struct store_source *source;
	const char *event;
	struct store_measure measure;
	struct tally_label_set labels;
	int64_t bucket_ns;
	struct tally_facts facts;
};

/*
 * A call for each (source, event, label set, bucket), which may come more than once and then adds.
 * The calls of one source come together. Terms about "cpu" are ignored. Data that was stored in
 * format 1 has no such rows: where they add up to less than store_facts() says, the rest is
 * unknown.
 */
typedef bool (*store_series_facts_fn)(void *context, const struct store_series_facts *row,
				      GError **error);
bool store_series_facts(Store *store, const struct store_query *query, store_series_facts_fn each,
			void *context, GError **error);

struct store_weight {
	uint32_t node;
	u128 samples, weight;
};

struct store_group {
	const char *const *values; /* one for each label of `by`; "" where there is none */
	int64_t bucket_ns;
	const struct store_weight *rows;
	size_t n_rows;
};

/*
 * Sums the primary reading's samples by the labels in `by` (NULL-terminated) and by bucket. A
 * group or a node may come more than once, and then adds. Each row's node is in `tree` by then,
 * with its tally_ending_marker() as an outermost function of no file. Without a tree, every node
 * is 0, which is much cheaper.
 */
typedef bool (*store_group_fn)(void *context, const struct store_group *group, GError **error);
bool store_stacks(Store *store, const struct store_query *query, const char *const *by,
		  TallyTree *tree, store_group_fn each, void *context, GError **error);

/*
 * The raw batches of matching sources. TALLY_ERROR_EXPIRED if any in the range is no longer kept.
 */
typedef bool (*store_batch_fn)(void *context, const struct store_source *source,
			       const TallyBatch *batch, GError **error);
bool store_batches(Store *store, const struct store_query *query, store_batch_fn each,
		   void *context, GError **error);

/* A source over its whole life, whether or not it has data in any given range. */
struct store_span {
	const struct store_source *source;
	int64_t first_start_ns, last_end_ns;
	int64_t window_ns;				   /* its longest */
	bool ended;					   /* its last window has come */
	const char *const *events, *const *sampled_events; /* in order of name */
	const struct store_measure *measures;		   /* one for each of `events` */
	/* Of its batch with the highest sequence number: */
	int64_t received_unix_ns, skew_ns;
	const char *boot_id, *agent_version, *kernel, *arch;
	unsigned cpus;
};

/* Every retained source that `captures` and `match` select, ignoring the query's range. */
typedef bool (*store_span_fn)(void *context, const struct store_span *span, GError **error);
bool store_spans(Store *store, const struct store_query *query, store_span_fn each, void *context,
		 GError **error);

/*
 * Documents hold all other state: fleet captures, retired hosts and symbols. The last write wins,
 * so concurrent writers use keys of their own. A write is durable when it returns.
 */
#define STORE_MAX_DOCUMENT_BYTES (16 * MIB)

struct store_document {
	const char *kind, *key;
	GBytes *body;
	int64_t expires_unix_ns; /* 0 for never. One in the past deletes it */
};

bool store_put_documents(Store *store, const struct store_document *documents, size_t n_documents,
			 GError **error);
/* Those of `kind` whose key starts with `prefix`, in order of key. */
typedef bool (*store_document_fn)(void *context, const struct store_document *document,
				  GError **error);
bool store_documents(Store *store, const char *kind, const char *prefix, store_document_fn each,
		     void *context, GError **error);

/*
 * Rollups are a cache that collector/store/rollup builds and checks. The store only keeps their
 * bytes, in numbered slots of a tier's buckets, and expires them with that tier.
 */
#define STORE_MAX_ROLLUP_BYTES (16 * MIB)
#define STORE_MAX_ROLLUP_SLOTS 4096

struct store_rollup {
	unsigned tier; /* see tiers.h; never 0 */
	int64_t start_ns;
	uint32_t slot;
	const void *body;
	size_t size; /* never 0 */
};

/* One slot of each bucket of a tier that starts in [from, to). */
struct store_rollup_range {
	unsigned tier;
	int64_t from_ns, to_ns;
	uint32_t slot;
};

/* Replaces all the slots of a bucket; none removes it. It need not be atomic or durable. */
bool store_put_rollups(Store *store, unsigned tier, int64_t start_ns, GBytes *const *slots,
		       size_t n_slots, GError **error);
/* In any order. The ranges do not overlap, and of the query only the deadline counts. */
typedef bool (*store_rollup_fn)(void *context, const struct store_rollup *rollup, GError **error);
bool store_rollups(Store *store, const struct store_query *query,
		   const struct store_rollup_range *ranges, size_t n_ranges, store_rollup_fn each,
		   void *context, GError **error);

/*
 * Has store_put() call `stored` with the start of each window that it stores. It also gets a time
 * in each hour from which data is erased. NULL stops that. No put may be running.
 */
void store_watch(Store *store, void (*stored)(void *context, int64_t start_ns), void *context);

struct store_status {
	const char *backend;
	uint64_t bytes, raw_bytes;
	uint64_t used_bytes;		  /* what counts toward `max_bytes` */
	int64_t oldest_ns, oldest_raw_ns; /* the retention in effect; 0 when empty */
	uint64_t backlog;		  /* batches that await compaction */
};

bool store_status(Store *store, struct store_status *status, GError **error);

/* What this collector has found damaged since it started; see damage.h. */
struct store_repairs {
	uint64_t n_pending; /* not yet rebuilt or dropped */
	uint64_t n_done;
};

/* Quick, and never waits for the store. */
struct store_repairs store_repairs(Store *store);
/* Repairs the damage that has been met, if any. Each step of maintenance does so too. */
bool store_repair(Store *store, GError **error);

/* The time, and how much of it expiry may believe. */
struct store_clock {
	int64_t now_ns;
	int64_t trusted_ns; /* no horizon passes it; never after `now_ns` */
	bool held;	    /* nothing expires by age */
};

/* One bounded step of compaction and expiry. Sets `more` if another is due at once. */
bool store_maintain_by(Store *store, const struct store_clock *clock, bool *more, GError **error);

/* While the clock may be behind, a batch from its future is put off rather than rejected. */
void store_doubt_clock(Store *store, bool may_be_behind);

struct horizons;
/* How far back each tier reaches; see tiers.h. */
bool store_horizons(Store *store, struct horizons *horizons, GError **error);
/* Moves the horizons back. A shared store declines unless its own clock also reads `now_ns`. */
bool store_rewind(Store *store, const struct horizons *horizons, int64_t now_ns, GError **error);
