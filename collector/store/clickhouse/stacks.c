#include "collector/store/clickhouse/stacks.h"

#include "collector/store/clickhouse/scan.h"
#include "collector/store/labels.h"
#include "tally/base/list.h"

#define GROUP_ROWS 4096	      /* handed over at once */
#define MAX_TRACED_BLOCKS 256 /* with lost names, that one query finds for repair */

/* Each in two halves, so that no sum overflows. */
#define SUMS                                                                                       \
	"sum(bitShiftRight(a_count, 32)), sum(bitAnd(a_count, 4294967295)), "                      \
	"sum(bitShiftRight(a_weight, 32)), sum(bitAnd(a_weight, 4294967295))"

/* What tells one group from the next. Fields that the query does not group by are 0. */
struct group_key {
	uint64_t step, source, series, cpu;
};

struct stack_query {
	ChScan *scan;
	const struct store_query *query;
	const char *const *by;
	TallyTree *tree;
	ChDictionaryReader *dictionary;
	GString *left_out;    /* the places of the blocks that are not whole */
	GPtrArray *skipped;   /* the names of the parts that verifying them went around */
	GString *lost_hashes; /* of the stacks and series that the dictionary lacks */
	bool has_samples;

	/* Of the sources in hand, which all judge label sets alike: */
	GPtrArray *sources;
	const Source *source; /* one of them */
	bool by_source, by_series, by_cpu;
};

static bool note_verified(void *context, const ChInventory *inventory, GError **error)
{
	struct stack_query *work = context;
	const GPtrArray *skipped = inventory->select->skipped;

	work->has_samples |= inventory->rows->len > 0;
	for (unsigned i = 0; i < skipped->len; i++)
		if (!g_ptr_array_find_with_equal_func(work->skipped, skipped->pdata[i], g_str_equal,
						      NULL))
			g_ptr_array_add(work->skipped, g_strdup(skipped->pdata[i]));
	for (uint32_t i = 0; i < inventory->blocks.n_rows; i++) {
		const struct ch_block *block = ch_inventory_at(inventory, i);

		if (ch_inventory_is_whole(inventory, block))
			continue;
		row_number(work->left_out, block->place.tier, 1);
		row_u64(work->left_out, block->place.ns);
		row_u64(work->left_out, block->place.source);
		row_u64(work->left_out, block->place.part);
	}
	return true;
}

/* When a round turns to finer blocks, those of the rounds before it have yet to be verified. */
static bool verify(struct stack_query *work, GError **error)
{
	uint32_t n_stale;

	do {
		n_stale = work->scan->stale.n_rows;
		if (!ch_scan_read(work->scan, CH_SAMPLES, note_verified, work, error))
			return false;
	} while (work->scan->stale.n_rows > n_stale);
	return true;
}

/* Appends a PREWHERE and a WHERE, which further terms may follow. */
static void restrict_to_samples(const struct stack_query *work, ChSelect *select)
{
	ch_select_add(select, " PREWHERE kind = %d AND ", CH_SAMPLES);
	ch_scan_restrict(work->scan, work->sources, select);
	if (work->left_out->len) {
		ch_select_add(select, " AND (tier, bucket, source, part) NOT IN left_out");
		g_string_append_len(
			ch_select_list(select, "left_out", "a UInt8, b Int64, c UInt64, d UInt64"),
			work->left_out->str, work->left_out->len);
	}
	ch_select_add(select, " WHERE " CH_READABLE " AND event = %" PRIu64,
		      ch_event_id(work->query->event));
	g_ptr_array_extend(select->skipped, work->skipped, (GCopyFunc)(void *)g_strdup, NULL);
}

static bool run(const struct stack_query *work, ChSelect *select, GError **error)
{
	return ch_select_run(select, work->scan->client, work->query, error) &&
	       (select->skipped->len == work->skipped->len ||
		ch_skip_damage(work->query, "block", error));
}

/* Labels are judged here, as for every back end, and ClickHouse gets only the hashes that pass. */
static bool list_series(struct stack_query *work, GString *accepted, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT DISTINCT arrayJoin(series) FROM blocks_v2 FINAL");

	restrict_to_samples(work, select);
	if (!run(work, select, error))
		return false;
	for (struct cursor rows = select->rows; rows.left;)
		ch_dictionary_reader_want_series(work->dictionary, cursor_u64(&rows));
	if (!ch_dictionary_reader_fetch(work->dictionary, select->result->len, error))
		return false;
	while (select->rows.left) {
		uint64_t hash = cursor_u64(&select->rows);
		struct tally_label labels[TALLY_MAX_LABELS];
		struct series series = ch_dictionary_reader_series(work->dictionary, hash, labels);

		if (ch_dictionary_reader_lacks_series(work->dictionary, hash))
			row_u64(work->lost_hashes, hash);
		else if (labels_accept_series(work->query, work->source, &series))
			row_u64(accepted, hash);
	}
	return ch_select_check(select, error);
}

static void list_cpus(const struct store_query *query, GString *accepted)
{
	for (int32_t cpu = -1; cpu < TALLY_MAX_CPUS; cpu++)
		if (labels_accept_cpu(query, cpu))
			row_number(accepted, cpu + 1, 2);
}

/* Each column that is not read is a sum that costs nothing. */
static void write_sums(const struct stack_query *work, ChSelect *select, bool filters_series,
		       bool filters_cpus)
{
	g_autoptr(GString) keys = g_string_new("step");

	g_string_append(keys, work->by_source ? ", source" : "");
	g_string_append(keys, work->by_series ? ", a_series" : "");
	g_string_append(keys, work->by_cpu ? ", a_cpu" : "");

	const char *stack = work->tree ? ", a_stack" : "";
	ch_select_add(select, "intDiv(bucket, %" PRId64 ") AS step",
		      work->query->step_ns ?: INT64_MAX);
	ch_select_add(select,
		      "%s%s, " SUMS " FROM blocks_v2 FINAL "
		      "ARRAY JOIN counts AS a_count, weights AS a_weight%s%s%s",
		      keys->str + strlen("step"), stack, work->tree ? ", stacks AS a_stack" : "",
		      work->by_series || filters_series ? ", series AS a_series" : "",
		      work->by_cpu || filters_cpus ? ", cpus AS a_cpu" : "");
	restrict_to_samples(work, select);
	if (filters_series)
		ch_select_add(select, " AND a_series IN accepted_series");
	if (filters_cpus)
		ch_select_add(select, " AND a_cpu IN accepted_cpus");
	ch_select_add(select, " GROUP BY %s%s ORDER BY %s", keys->str, stack, keys->str);
}

static bool run_sums(struct stack_query *work, ChSelect *select, GError **error)
{
	static const char *const nothing[] = { NULL };
	GString *series = NULL, *cpus = NULL;

	if (labels_sample_terms(work->query, work->source)) {
		series = ch_select_list(select, "accepted_series", "id UInt64");
		if (!list_series(work, series, error))
			return false;
	}
	if (labels_need_cpu(work->query, nothing)) {
		cpus = ch_select_list(select, "accepted_cpus", "id UInt16");
		list_cpus(work->query, cpus);
	}
	if ((series && !series->len) || (cpus && !cpus->len))
		return true;
	write_sums(work, select, series != NULL, cpus != NULL);
	return run(work, select, error);
}

static u128 read_sum(struct cursor *rows)
{
	u128 high = cursor_u64(rows);

	return (high << 32) + cursor_u64(rows);
}

/* Returns the hash of the row's stack. */
static uint64_t read_row(const struct stack_query *work, struct cursor *rows, struct group_key *key,
			 struct store_weight *weight)
{
	key->step = cursor_u64(rows);
	key->source = work->by_source ? cursor_u64(rows) : 0;
	key->series = work->by_series ? cursor_u64(rows) : 0;
	key->cpu = work->by_cpu ? cursor_u16(rows) : 0;

	uint64_t stack = work->tree ? cursor_u64(rows) : 0;
	weight->samples = read_sum(rows);
	weight->weight = read_sum(rows);
	return stack;
}

static bool look_up_hashes(struct stack_query *work, ChSelect *select, GError **error)
{
	struct cursor rows = select->rows;

	while (rows.left) {
		struct group_key key;
		struct store_weight weight;

		ch_dictionary_reader_want_stack(work->dictionary,
						read_row(work, &rows, &key, &weight));
		ch_dictionary_reader_want_series(work->dictionary, key.series);
		rows.failed |=
			work->by_source && !g_hash_table_contains(work->scan->spans, &key.source);
	}
	select->rows.failed = rows.failed;
	return ch_select_check(select, error) &&
	       ch_dictionary_reader_fetch(work->dictionary, select->result->len, error);
}

static bool hand_over(const struct stack_query *work, const struct group_key *key, GArray *rows,
		      store_group_fn each, void *context, GError **error)
{
	const ChSpan *span = g_hash_table_lookup(work->scan->spans, &key->source);
	const Source *source = span ? span->source : NULL;
	struct tally_label labels[TALLY_MAX_LABELS];
	struct series series = ch_dictionary_reader_series(work->dictionary, key->series, labels);
	struct tally_digits cpu = labels_cpu_text((int32_t)key->cpu - 1);
	g_autoptr(GPtrArray) values = tally_list_new(NULL);

	for (const char *const *label = work->by; *label; label++)
		tally_list_add(values,
			       (char *)labels_value(*label, source, &series.labels, cpu.text));

	struct store_group group = { (const char *const *)values->pdata,
				     tiers_bucket(work->query, key->step * work->query->step_ns),
				     (struct store_weight *)rows->data, rows->len };
	return store_query_check(work->query, work->tree ? tally_tree_bytes(work->tree) : 0,
				 error) &&
	       each(context, &group, error);
}

/* Notes which columns the labels of `by` need for the samples of one source. */
static void group_source(struct stack_query *work, const Source *source)
{
	for (const char *const *label = work->by; *label; label++) {
		if (g_str_equal(*label, TALLY_CPU_LABEL))
			work->by_cpu = true;
		else if (g_strv_contains(source->sample_labels, *label))
			work->by_series = true;
		else if (*source_label(source, *label))
			work->by_source = true;
	}
}

/* Finds a block that uses each lost name, so that repair can look into its raw batches. */
static bool trace_lost_names(const struct stack_query *work, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT tier, bucket, source, part FROM blocks_v2 "
			      "ARRAY JOIN arrayConcat(series, stacks) AS a_hash");

	restrict_to_samples(work, select);
	ch_select_add(select, " AND a_hash IN lost LIMIT 1 BY a_hash");
	g_string_prepend(select->sql, "SELECT DISTINCT * FROM (");
	ch_select_add(select, ") LIMIT %d", MAX_TRACED_BLOCKS);
	g_string_append_len(ch_select_list(select, "lost", "id UInt64"), work->lost_hashes->str,
			    work->lost_hashes->len);
	g_string_truncate(work->lost_hashes, 0);
	if (!run(work, select, error))
		return false;
	while (select->rows.left) {
		struct ch_fault fault = { CH_LOST_NAMES, ch_mark_read(&select->rows) };

		fault.place.part = cursor_u64(&select->rows);
		if (fault.place.tier < TIERS)
			ch_faults_add(select->faults, fault);
	}
	return ch_select_check(select, error) && ch_skip_damage(work->query, "dictionary", error);
}

/* False if the dictionary lacks its stack or its series. */
static bool read_named_row(struct stack_query *work, struct cursor *rows, struct group_key *key,
			   struct store_weight *weight)
{
	uint64_t stack = read_row(work, rows, key, weight);

	if (ch_dictionary_reader_lacks_series(work->dictionary, key->series)) {
		row_u64(work->lost_hashes, key->series);
		return false;
	}
	if (ch_dictionary_reader_lacks_stack(work->dictionary, stack)) {
		row_u64(work->lost_hashes, stack);
		return false;
	}
	weight->node = ch_dictionary_reader_node(work->dictionary, stack, work->tree);
	return true;
}

static bool sum_sources(struct stack_query *work, store_group_fn each, void *context,
			GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new("SELECT ");
	g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct store_weight));
	struct group_key group = { 0 };

	if (!run_sums(work, select, error) || !look_up_hashes(work, select, error))
		return false;
	while (select->rows.left) {
		struct group_key key;
		struct store_weight weight;

		if (!read_named_row(work, &select->rows, &key, &weight))
			continue;
		if (rows->len == GROUP_ROWS ||
		    (rows->len && memcmp(&key, &group, sizeof(key)) != 0)) {
			if (!hand_over(work, &group, rows, each, context, error))
				return false;
			g_array_set_size(rows, 0);
		}
		group = key;
		g_array_append_val(rows, weight);
	}
	return (!rows->len || hand_over(work, &group, rows, each, context, error)) &&
	       (!work->lost_hashes->len || trace_lost_names(work, error));
}

/* A term can be about samples on some sources only. Takes from `left` the sources of one kind. */
static void take_alike(struct stack_query *work, GPtrArray *left)
{
	uint32_t terms = labels_sample_terms(work->query, ((ChSpan *)left->pdata[0])->source);

	g_ptr_array_set_size(work->sources, 0);
	work->by_source = work->by_series = work->by_cpu = false;
	for (unsigned i = left->len; i--;) {
		const Source *source = ((ChSpan *)left->pdata[i])->source;

		if (labels_sample_terms(work->query, source) != terms)
			continue;
		work->source = source;
		group_source(work, source);
		g_ptr_array_add(work->sources, g_ptr_array_steal_index_fast(left, i));
	}
}

bool ch_stacks(void *backend, const struct store_query *query, const char *const *by,
	       TallyTree *tree, store_group_fn each, void *context, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChScan) scan = ch_scan_new(self, query, error);
	g_autoptr(ChDictionaryReader) dictionary = ch_dictionary_reader_new(self->client, query);
	g_autoptr(GString) left_out = g_string_new(NULL), lost_hashes = g_string_new(NULL);
	g_autoptr(GPtrArray) skipped = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) sources = g_ptr_array_new();
	struct stack_query work = { scan,    query,	  by,
				    tree,    dictionary,  left_out,
				    skipped, lost_hashes, .sources = sources };

	if (!scan || !verify(&work, error))
		return false;
	while (work.has_samples && scan->selected->len) {
		take_alike(&work, scan->selected);
		if (!sum_sources(&work, each, context, error))
			return false;
	}
	return true;
}
