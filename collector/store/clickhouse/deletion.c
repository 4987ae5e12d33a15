/*
 * Erases sources' data with mutations, in stages that each wait for the one before.
 *
 * A bucket that the range cuts through cannot simply be summed again, since the new rows would have
 * a lower version than the old. Its old rows are deleted first, one tier after another from the
 * finest up, so that compaction never sums a tier that still has erased data into one that is done.
 * Entries of the catalog go before the rows that they list, which would otherwise count as damage.
 */
#include "collector/store/clickhouse/deletion.h"

#include "collector/store/clickhouse/blocks.h"

struct stage {
	enum step_result (*run)(ClickHouse *self, const struct erasure *erasure,
				const struct stage *stage, GError **error);
	const char *table;
	unsigned tier;
};

static bool count_rows(ClickHouse *self, const char *table, const char *condition, uint64_t *count,
		       GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT count() FROM %s WHERE %s", table, condition);

	if (!ch_select_run(select, self->client, NULL, error))
		return false;
	*count = select->rows.left ? cursor_u64(&select->rows) : 0;
	return ch_select_check(select, error);
}

enum step_result ch_wait_for_mutations(ClickHouse *self, GError **error)
{
	const char *cluster = self->schema.cluster;
	g_autofree char *table =
		cluster ? g_strdup_printf("cluster('%s', system, mutations)", cluster)
			: g_strdup("system.mutations");
	g_autofree char *running = g_strdup_printf("database = '%s' AND is_done = 0",
						   ch_client_database(self->client));
	uint64_t count;

	if (!count_rows(self, table, running, &count, error))
		return STEP_FAILED;
	return count ? STEP_WAITING : STEP_DONE;
}

enum step_result ch_delete_rows(ClickHouse *self, const char *table, const char *condition,
				GError **error)
{
	g_autofree char *change = g_strconcat("DELETE WHERE ", condition, NULL);
	uint64_t count;

	if (!count_rows(self, table, condition, &count, error) ||
	    (count && !ch_schema_alter(&self->schema, table, change, error)))
		return STEP_FAILED;
	return count ? STEP_WAITING : STEP_DONE;
}

/* A mutation takes no list that is sent along, so the ids are spelled out. */
static GString *of_sources(const uint64_t *sources, size_t n_sources)
{
	GString *condition = g_string_new("source IN (");

	for (size_t i = 0; i < n_sources; i++)
		g_string_append_printf(condition, "%s%" PRIu64, i ? "," : "", sources[i]);
	return g_string_append_c(condition, ')');
}

static enum step_result delete_raw(ClickHouse *self, const struct erasure *erasure,
				   const struct stage *stage, GError **error)
{
	g_autoptr(GString) condition = of_sources(erasure->sources, erasure->n_sources);

	g_string_append_printf(condition, " AND start >= %" PRId64 " AND start < %" PRId64,
			       erasure->from_ns, erasure->to_ns);
	return ch_delete_rows(self, stage->table, condition->str, error);
}

static enum step_result unlist_raw(ClickHouse *self, const struct erasure *erasure,
				   const struct stage *stage, GError **error)
{
	g_autoptr(GString) condition = of_sources(erasure->sources, erasure->n_sources);

	g_string_append_printf(condition,
			       " AND tier = %d AND bucket >= %" PRId64 " AND bucket < %" PRId64,
			       CH_RAW_TIER, erasure->from_ns, erasure->to_ns);
	return ch_delete_rows(self, stage->table, condition->str, error);
}

static enum step_result delete_whole_buckets(ClickHouse *self, const struct erasure *erasure,
					     const struct stage *stage, GError **error)
{
	g_autoptr(GString) condition = of_sources(erasure->sources, erasure->n_sources);

	for (unsigned tier = 0; tier < TIERS; tier++) {
		struct segment whole = erasure_whole_buckets(erasure, tier);

		g_string_append_printf(condition,
				       "%s(tier = %u AND bucket >= %" PRId64
				       " AND bucket < %" PRId64 ")",
				       tier ? " OR " : " AND (", tier, whole.from_ns, whole.to_ns);
	}
	return ch_delete_rows(self, stage->table, g_string_append_c(condition, ')')->str, error);
}

/* The sources' rows of `tier` whose `column` is the start of a cut bucket; NULL if none is cut. */
static GString *in_cut_buckets(const struct erasure *erasure, unsigned cut_tier, unsigned tier,
			       const char *column)
{
	int64_t starts[2];
	size_t n_cut = erasure_cut_buckets(erasure, cut_tier, starts);
	GString *condition = n_cut ? of_sources(erasure->sources, erasure->n_sources) : NULL;

	if (condition)
		g_string_append_printf(condition,
				       " AND tier = %u AND %s IN (%" PRId64 ", %" PRId64 ")", tier,
				       column, starts[0], starts[n_cut - 1]);
	return condition;
}

/* Marks those that still have data in the tier below, from which queries then read them. */
static enum step_result mark_cut_buckets(ClickHouse *self, const struct erasure *erasure,
					 const struct stage *stage, GError **error)
{
	g_autoptr(GString) below = in_cut_buckets(erasure, stage->tier, stage->tier - 1, "period");
	g_autoptr(ChSelect) select = NULL;
	g_autoptr(ChRows) rows = ch_rows_new();

	if (!below)
		return STEP_DONE;
	select =
		ch_select_new("SELECT DISTINCT period, source FROM blocks_v2 WHERE %s", below->str);
	if (!ch_select_run(select, self->client, NULL, error))
		return STEP_FAILED;
	while (select->rows.left) {
		struct ch_place place = { stage->tier - 1, cursor_u64(&select->rows) };

		place.source = cursor_u64(&select->rows);
		ch_rows_mark(rows, &place);
	}
	return ch_select_check(select, error) && ch_rows_insert(rows, self->client, NULL, error)
		       ? STEP_DONE
		       : STEP_FAILED;
}

/* It does not look again for rows that are left, since compaction writes new ones meanwhile. */
static enum step_result delete_cut_buckets(ClickHouse *self, const struct erasure *erasure,
					   const struct stage *stage, GError **error)
{
	g_autoptr(GString) condition = in_cut_buckets(erasure, stage->tier, stage->tier, "bucket");
	enum step_result result =
		condition ? ch_delete_rows(self, stage->table, condition->str, error) : STEP_DONE;

	if (result != STEP_WAITING)
		return result;
	if (g_str_equal(stage->table, "catalog_v2"))
		return STEP_MORE;
	return mark_cut_buckets(self, erasure, stage, error) == STEP_DONE ? STEP_MORE : STEP_FAILED;
}

static enum step_result delete_empty_sources(ClickHouse *self, const struct erasure *erasure,
					     const struct stage *stage, GError **error)
{
	g_autoptr(GString) all = of_sources(erasure->sources, erasure->n_sources), empty = NULL;
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT DISTINCT source FROM blocks_v2 WHERE %s", all->str);
	g_autoptr(GHashTable) with_data = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) ids = g_array_new(false, false, sizeof(uint64_t));

	if (!ch_select_run(select, self->client, NULL, error))
		return STEP_FAILED;
	while (select->rows.left)
		g_hash_table_add(with_data, GSIZE_TO_POINTER(cursor_u64(&select->rows)));
	if (!ch_select_check(select, error))
		return STEP_FAILED;
	for (size_t i = 0; i < erasure->n_sources; i++)
		if (!g_hash_table_contains(with_data, GSIZE_TO_POINTER(erasure->sources[i])))
			g_array_append_val(ids, erasure->sources[i]);
	if (!ids->len)
		return STEP_DONE;
	empty = of_sources((const uint64_t *)ids->data, ids->len);
	/* A batch from after the range may be on its way in. */
	g_string_append_printf(empty, " AND last_start < %" PRId64, erasure->to_ns);
	return ch_delete_rows(self, stage->table, empty->str, error);
}

#define CUT_STAGES(tier)                                                                           \
	{ delete_cut_buckets, "catalog_v2", tier }, { delete_cut_buckets, "blocks_v2", tier },     \
	{                                                                                          \
		mark_cut_buckets, NULL, tier                                                       \
	}

/* A stage that gives STEP_WAITING is run again, and one that gives STEP_MORE is only waited for. */
static const struct stage stages[] = {
	{ unlist_raw, "catalog_v2" },
	{ delete_raw, "batches_v2" },
	{ delete_whole_buckets, "catalog_v2" },
	{ delete_whole_buckets, "blocks_v2" },
	CUT_STAGES(1),
	CUT_STAGES(2),
	CUT_STAGES(3),
	CUT_STAGES(TOP_TIER),
	{ delete_empty_sources, "spans_v2" },
};

G_STATIC_ASSERT(TOP_TIER == 4);

/* Its progress is the number of stages that are done. */
enum step_result ch_erase(void *self, struct erasure *erasure, GError **error)
{
	enum step_result result = ch_wait_for_mutations(self, error);

	while (result == STEP_DONE && erasure->progress < G_N_ELEMENTS(stages)) {
		const struct stage *stage = &stages[erasure->progress];

		result = stage->run(self, erasure, stage, error);
		erasure->progress += result == STEP_DONE || result == STEP_MORE;
	}
	if (result == STEP_FAILED)
		ch_push_back(error);
	return result;
}
