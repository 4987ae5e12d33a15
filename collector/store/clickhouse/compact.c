#include "collector/store/clickhouse/compact.h"

#include <stdlib.h>

#include "collector/store/clickhouse/inventory.h"
#include "collector/store/clickhouse/layout.h"

/* A bucket waits this long past its end, for the windows that start in it to be sent. */
#define SETTLE_NS (30 * NS_PER_S)
/* A step takes as many buckets of sources as gave about this much the last time. */
#define STEP_BYTES (32 * MIB)
#define MAX_RESULT_BYTES (8 * STEP_BYTES)
#define RESTS_IN_A_BUCKET 6
#define FIRST_STEP_BUCKETS 256
#define MAX_STEP_BUCKETS 4096

struct step {
	ClickHouse *self;
	struct store_query limits;
	unsigned tier;
	ChSelect *marks;
	GArray *buckets; /* struct bucket, in order of time */
	ChRows *rows;
	size_t n_summed;
};

struct bucket {
	struct ch_place place;
	struct cursor tokens, pending; /* of its marks */
	uint64_t version;	       /* of all the blocks below it, lost ones included */
	bool awaits_repair;
	const struct ch_row *rows;
	size_t n_rows;
};

/*
 * The server reads whole granules of every part, so many small steps cost far more than a full one.
 * While batches stream in, a tier that has caught up therefore lets the late ones gather.
 */
static bool is_resting(ClickHouse *self, unsigned tier)
{
	return g_atomic_int_get(&self->n_putting) && self->caught_up_ns[tier] &&
	       tally_monotonic_ns() - self->caught_up_ns[tier] <
		       tiers[tier].width_ns / RESTS_IN_A_BUCKET;
}

/* Reads the due marks of the finest tier that has any. */
static bool read_marks(struct step *step, unsigned n_buckets, int64_t now_unix_ns, GError **error)
{
	ChSelect *select = step->marks;
	struct cursor *rows = &select->rows;

	ch_select_add(select, "SELECT tier, bucket, source, groupArray(token), groupArray(n) FROM ("
			      "SELECT tier, bucket, source, token, sum(pending) AS n FROM marks_v2 "
			      "WHERE (0");
	for (unsigned tier = 1; tier < TIERS; tier++)
		if (!is_resting(step->self, tier))
			ch_select_add(select, " OR (tier = %u AND bucket <= %" PRId64 ")", tier,
				      now_unix_ns - SETTLE_NS - tiers[tier].width_ns);
	ch_select_add(select,
		      ") AND " CH_SHARE " AND " CH_READABLE
		      " GROUP BY tier, bucket, source, token HAVING n > 0) "
		      "GROUP BY tier, bucket, source ORDER BY tier, bucket, source LIMIT %u",
		      step->self->compactors.size, step->self->compactors.place, n_buckets);
	if (!ch_select_run(select, step->self->client, &step->limits, error))
		return false;
	for (step->tier = rows->left ? rows->at[0] : 0; rows->left && rows->at[0] == step->tier;) {
		struct bucket bucket = { ch_mark_read(rows) };

		bucket.tokens = row_read_items(rows, sizeof(uint64_t));
		bucket.pending = row_read_items(rows, sizeof(int64_t));
		rows->failed |= bucket.tokens.left != bucket.pending.left || !step->tier ||
				step->tier >= TIERS;
		g_array_append_val(step->buckets, bucket);
	}
	return ch_select_check(select, error);
}

static struct bucket *bucket_at(const struct step *step, size_t index)
{
	return &g_array_index(step->buckets, struct bucket, index);
}

/* The condition that a row is of `tier`, and that its `column` and source are those of a bucket. */
static void restrict_to_due(const struct step *step, unsigned tier, const char *column,
			    ChSelect *select)
{
	GString *due = ch_select_list(select, "due", "a Int64, b UInt64");
	int64_t first_ns = bucket_at(step, 0)->place.ns;

	for (size_t i = 0; i < step->buckets->len; i++) {
		row_u64(due, bucket_at(step, i)->place.ns);
		row_u64(due, bucket_at(step, i)->place.source);
	}
	ch_select_add(select,
		      "tier = %u AND period >= %" PRId64 " AND period <= %" PRId64
		      " AND (%s, source) IN due",
		      tier, ch_period(tier, first_ns),
		      bucket_at(step, step->buckets->len - 1)->place.ns, column);
}

static void restrict_to_sums(const void *context, ChSelect *select)
{
	const struct step *step = context;

	restrict_to_due(step, step->tier, "bucket", select);
}

static void restrict_to_below(const void *context, ChSelect *select)
{
	const struct step *step = context;

	restrict_to_due(step, step->tier - 1, "period", select);
}

static int compare_buckets(const void *left, const void *right)
{
	const struct ch_place *a = left, *b = right;

	if (a->ns != b->ns)
		return a->ns < b->ns ? -1 : 1;
	return (a->source > b->source) - (a->source < b->source);
}

/* NULL only if the place is damaged. */
static struct bucket *bucket_above(const struct step *step, const struct ch_place *place)
{
	struct ch_place above = { .ns = ch_period(step->tier - 1, place->ns),
				  .source = place->source };

	return bsearch(&above, step->buckets->data, step->buckets->len, sizeof(struct bucket),
		       compare_buckets);
}

/* Gives each bucket its rows, and tells it of the blocks below it that are not whole. */
static void sort_into_buckets(struct step *step, ChInventory *below)
{
	ch_inventory_drop_damaged(below);
	for (uint32_t i = 0; i < below->blocks.n_rows; i++) {
		const struct ch_block *block = ch_inventory_at(below, i);
		struct bucket *bucket = bucket_above(step, &block->place);

		if (bucket && block->listed_version && !ch_inventory_is_whole(below, block)) {
			bucket->version += block->listed_version;
			bucket->awaits_repair |= !block->is_lost;
		}
	}
	for (size_t i = 0; i < below->rows->len; i++) {
		const struct ch_row *row = &g_array_index(below->rows, struct ch_row, i);
		struct bucket *bucket = bucket_above(step, &row->place);

		if (bucket && !bucket->n_rows++)
			bucket->rows = row;
	}
}

/* `before` is what the catalog had of the sum, before the blocks below it were read. */
static bool sum_bucket(struct step *step, struct bucket *bucket, const struct ch_block *before,
		       GError **error)
{
	g_autoptr(ChContents) contents = ch_contents_new();

	contents->version = bucket->version;
	for (size_t i = 0; i < bucket->n_rows; i++)
		if (!ch_contents_add(contents, &bucket->rows[i], error))
			return false;
	if (before) {
		contents->min_slices = before->listed_slices;
		/* Blocks below it were erased, and the new sum must win all the same. */
		if (contents->version < before->listed_version)
			contents->version += before->listed_version + 1;
	}
	if (contents->version)
		ch_rows_add_block(step->rows, &bucket->place, contents);
	/* First, so that an insert that is cut short leaves one mark or the other. */
	ch_rows_mark(step->rows, &bucket->place);
	while (bucket->tokens.left) {
		uint64_t token = cursor_u64(&bucket->tokens);

		ch_rows_unmark(step->rows, &bucket->place, token, cursor_u64(&bucket->pending));
	}
	step->n_summed++;
	return true;
}

/* Sets `bytes` to the size of what it read. */
static bool sum_buckets(struct step *step, size_t *bytes, GError **error)
{
	ChClient *client = step->self->client;
	g_autoptr(ChInventory) sums = ch_inventory_new(client, &step->limits);
	g_autoptr(ChInventory) below = ch_inventory_new(client, &step->limits);

	if (!ch_inventory_list(sums, restrict_to_sums, step, error) ||
	    !ch_inventory_read(below, CH_KINDS, CH_SAMPLES_WHOLE, restrict_to_below, step, error))
		return false;
	*bytes = below->select->result->len;
	sort_into_buckets(step, below);
	for (size_t i = 0; i < step->buckets->len; i++) {
		struct bucket *bucket = bucket_at(step, i);

		if (!bucket->awaits_repair &&
		    !sum_bucket(step, bucket, ch_inventory_find(sums, &bucket->place), error))
			return false;
	}
	/* Had a shard gone since the marks were read, its buckets would be cleared unsummed. */
	return ch_layout_check(client, step->self->schema.cluster, error) &&
	       ch_rows_insert(step->rows, client, &step->limits, error);
}

bool ch_compact(ClickHouse *self, int64_t now_unix_ns, bool *more, GError **error)
{
	g_autoptr(ChSelect) marks = ch_select_new("%s", "");
	g_autoptr(GArray) buckets = g_array_new(false, false, sizeof(struct bucket));
	g_autoptr(ChRows) rows = ch_rows_new();
	struct step step = { self, .marks = marks, .buckets = buckets, .rows = rows };
	unsigned n_buckets = self->step_buckets ?: FIRST_STEP_BUCKETS;
	size_t bytes;

	step.limits.deadline_ns = tally_monotonic_ns() + CH_WORK_TIMEOUT_NS;
	step.limits.max_bytes = n_buckets > 1 ? MAX_RESULT_BYTES : 0;
	if (!read_marks(&step, n_buckets, now_unix_ns, error))
		return ch_push_back(error);
	if (!buckets->len)
		return true;
	if (!sum_buckets(&step, &bytes, error)) {
		self->step_buckets = MAX(buckets->len / 4, 1);
		return ch_push_back(error);
	}
	self->step_buckets = CLAMP(buckets->len * STEP_BYTES / (bytes + 1), 1, MAX_STEP_BUCKETS);
	if (buckets->len < n_buckets)
		self->caught_up_ns[step.tier] = tally_monotonic_ns();
	*more = step.n_summed;
	return true;
}
