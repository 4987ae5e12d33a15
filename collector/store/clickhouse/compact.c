#include "collector/store/clickhouse/compact.h"

#include "collector/store/clickhouse/blocks.h"
#include "collector/store/clickhouse/layout.h"

/* A bucket waits this long past its end, for the windows that start in it to be sent. */
#define SETTLE_NS (30 * NS_PER_S)
/* A step takes as many buckets of sources as gave about this much the last time. */
#define STEP_BYTES (32 * MIB)
#define MAX_RESULT_BYTES (8 * STEP_BYTES)
#define FIRST_STEP_BUCKETS 256
#define MAX_STEP_BUCKETS 4096

struct step {
	ChClient *client;
	const struct ch_compactors *compactors;
	struct store_query limits;
	unsigned tier;
	GString *buckets; /* each a start and a source */
	ChRows *rows;
	size_t bytes;
};

/* Reads the due marks of the finest tier that has any, and notes that they are cleared. */
static bool take_marks(struct step *step, unsigned n_buckets, int64_t now_unix_ns, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT tier, bucket, source, groupArray(token), groupArray(n) FROM ("
		"SELECT tier, bucket, source, token, sum(pending) AS n FROM marks_v2 WHERE (0");
	struct cursor *rows = &select->rows;

	for (unsigned tier = 1; tier < TIERS; tier++)
		ch_select_add(select, " OR (tier = %u AND bucket <= %" PRId64 ")", tier,
			      now_unix_ns - SETTLE_NS - tiers[tier].width_ns);
	/* The source's low bits pick its shard, so its high ones pick its collector. */
	ch_select_add(
		select,
		") AND bitShiftRight(source, 32) %% %u = %u GROUP BY tier, bucket, source, token "
		"HAVING n > 0) GROUP BY tier, bucket, source ORDER BY tier, bucket, source LIMIT "
		"%u",
		step->compactors->size, step->compactors->place, n_buckets);
	if (!ch_select_run(select, step->client, &step->limits, error))
		return false;
	for (step->tier = rows->left ? rows->at[0] : 0; rows->left && rows->at[0] == step->tier;) {
		struct ch_place place = ch_mark_read(rows);
		uint64_t n_tokens = cursor_varint(rows);
		struct cursor tokens = *rows;
		cursor_take(rows, MIN(n_tokens, UINT32_MAX) * sizeof(uint64_t));
		rows->failed |=
			cursor_varint(rows) != n_tokens || !place.tier || place.tier >= TIERS;
		if (!ch_select_check(select, error))
			return false;
		/* First, so that an insert that is cut short leaves one mark or the other. */
		ch_rows_mark(step->rows, &place);
		while (n_tokens--) {
			uint64_t token = cursor_u64(&tokens);

			ch_rows_unmark(step->rows, &place, token, cursor_u64(rows));
		}
		row_u64(step->buckets, place.ns);
		row_u64(step->buckets, place.source);
	}
	return ch_select_check(select, error);
}

/* Ends a select of the tier below with `rest`, and runs it. */
static bool sum_below(struct step *step, ChSelect *select, unsigned kind, const char *rest,
		      GError **error)
{
	int64_t first_ns, last_ns;

	memcpy(&first_ns, step->buckets->str, sizeof(first_ns));
	memcpy(&last_ns, step->buckets->str + step->buckets->len - 2 * sizeof(last_ns),
	       sizeof(last_ns));
	ch_select_add(select,
		      " PREWHERE tier = %u AND kind = %u AND period >= %" PRId64
		      " AND period <= %" PRId64 " AND (period, source) IN due %s",
		      step->tier - 1, kind, first_ns, last_ns, rest);
	g_string_append_len(ch_select_list(select, "due", "a Int64, b UInt64"), step->buckets->str,
			    step->buckets->len);
	if (!ch_select_run(select, step->client, &step->limits, error))
		return false;
	step->bytes += select->result->len;
	return true;
}

static struct ch_place read_place(const struct step *step, struct cursor *rows)
{
	struct ch_place place = { .tier = step->tier, .part = CH_SUMMED_PART };

	place.ns = cursor_u64(rows);
	place.source = cursor_u64(rows);
	return place;
}

static bool sum_facts(struct step *step, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT period, source, " CH_SUM_FACTS " FROM blocks_v2 FINAL");
	g_autoptr(GStringChunk) text = g_string_chunk_new(KIB);

	if (!sum_below(step, select, CH_FACTS, "GROUP BY period, source, position, event", error))
		return false;
	while (select->rows.left) {
		struct ch_place place = read_place(step, &select->rows);
		struct store_facts row;

		ch_facts_read(&select->rows, &row, text);
		ch_rows_add_facts(step->rows, &place, &row);
	}
	return ch_select_check(select, error);
}

/* ClickHouse cannot read their packed form, so it only gathers the rows of each bucket. */
static bool sum_series_facts(struct step *step, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT period, source, any(event_name), any(unit), any(aggregation), "
		"sum(version), groupArray(series_facts) FROM blocks_v2 FINAL");
	g_autoptr(GStringChunk) text = g_string_chunk_new(KIB);
	struct cursor *rows = &select->rows;

	if (!sum_below(step, select, CH_SERIES_FACTS, "GROUP BY period, source, event", error))
		return false;
	while (rows->left) {
		g_autoptr(SeriesFacts) table = series_facts_new();
		struct ch_place place = read_place(step, rows);
		struct store_measure measure;
		const char *event = ch_event_read(rows, &measure, text);
		uint64_t version = cursor_u64(rows);

		if (!ch_series_facts_read(rows, table, error))
			return false;
		ch_rows_add_series_facts(step->rows, &place, event, &measure, version, table);
	}
	return ch_select_check(select, error);
}

static bool sum_samples(struct step *step, GError **error)
{
	g_autoptr(GArray) samples = g_array_new(false, false, sizeof(struct ch_sample));
	g_autoptr(ChSelect) select = ch_select_new("SELECT period, source, event, a_series, "
						   "a_stack, a_cpu, sum(a_count), sum(a_weight) "
						   "FROM blocks_v2 FINAL ARRAY JOIN series AS "
						   "a_series, stacks AS a_stack, cpus AS a_cpu, "
						   "counts AS a_count, weights AS a_weight");
	struct cursor *rows = &select->rows;
	struct ch_place place = { 0 };

	if (!sum_below(step, select, CH_SAMPLES,
		       "GROUP BY period, source, event, a_series, a_stack, a_cpu "
		       "ORDER BY period, source",
		       error))
		return false;
	while (rows->left) {
		struct ch_place next = read_place(step, rows);
		struct ch_sample sample;

		if (next.ns != place.ns || next.source != place.source)
			ch_rows_add_samples(step->rows, &place, samples);
		place = next;
		sample.event = cursor_u64(rows);
		sample.series = cursor_u64(rows);
		sample.stack = cursor_u64(rows);
		sample.cpu = cursor_u16(rows);
		sample.count = row_read_decimal(rows);
		sample.weight = row_read_decimal(rows);
		g_array_append_val(samples, sample);
	}
	ch_rows_add_samples(step->rows, &place, samples);
	return ch_select_check(select, error);
}

bool ch_compact(ClickHouse *self, int64_t now_unix_ns, bool *more, GError **error)
{
	g_autoptr(GString) buckets = g_string_new(NULL);
	g_autoptr(ChRows) rows = ch_rows_new();
	struct step step = { self->client, &self->compactors, .buckets = buckets, .rows = rows };
	unsigned n_buckets = self->step_buckets ?: FIRST_STEP_BUCKETS;

	step.limits.deadline_ns = tally_monotonic_ns() + CH_WORK_TIMEOUT_NS;
	step.limits.max_bytes = n_buckets > 1 ? MAX_RESULT_BYTES : 0;
	if (!take_marks(&step, n_buckets, now_unix_ns, error))
		return ch_push_back(error);
	if (!buckets->len)
		return true;
	n_buckets = buckets->len / (2 * sizeof(uint64_t));
	/* Had a shard gone since the marks were read, its buckets would be cleared unsummed. */
	if (!sum_facts(&step, error) || !sum_series_facts(&step, error) ||
	    !sum_samples(&step, error) ||
	    !ch_layout_check(self->client, self->schema.cluster, error) ||
	    !ch_rows_insert(rows, self->client, &step.limits, error)) {
		self->step_buckets = MAX(n_buckets / 4, 1);
		return ch_push_back(error);
	}
	self->step_buckets = CLAMP(n_buckets * STEP_BYTES / (step.bytes + 1), 1, MAX_STEP_BUCKETS);
	*more = true;
	return true;
}
