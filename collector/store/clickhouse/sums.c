#include "collector/store/clickhouse/sums.h"

#include "collector/store/backend.h"
#include "collector/store/clickhouse/blocks.h"
#include "collector/store/clickhouse/scan.h"
#include "collector/store/clickhouse/spans.h"
#include "collector/store/labels.h"

#define GROUP_ROWS 4096 /* handed over at once */

/* Which step a row is in, if the query has steps. */
static void add_step(ChSelect *select, const struct store_query *query)
{
	ch_select_add(select, "intDiv(bucket, %" PRId64 ") AS step", query->step_ns ?: INT64_MAX);
}

bool ch_facts(void *backend, const struct store_query *query, store_facts_fn each, void *context,
	      GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChScan) scan = ch_scan_new(self, query, error);
	g_autoptr(ChSelect) select = ch_select_new("SELECT source, ");
	g_autoptr(GStringChunk) text = g_string_chunk_new(KIB);

	if (!scan || ch_scan_is_empty(scan))
		return scan != NULL;
	add_step(select, query);
	ch_select_add(select, ", " CH_SUM_FACTS " FROM blocks_v2 FINAL");
	ch_scan_restrict(scan, CH_FACTS, select);
	ch_select_add(select, " GROUP BY source, step, position, event");
	if (!ch_select_run(select, self->client, query, error))
		return false;
	while (select->rows.left) {
		uint64_t id = cursor_u64(&select->rows);
		int64_t step = cursor_u64(&select->rows);
		struct store_facts row = { .source = g_hash_table_lookup(scan->sources, &id),
					   .bucket_ns =
						   tiers_bucket(query, step * query->step_ns) };

		ch_facts_read(&select->rows, &row, text);
		select->rows.failed |= !row.source;
		if (!ch_select_check(select, error) || !each(context, &row, error))
			return false;
	}
	return true;
}

struct series_query {
	const struct store_query *query;
	ChDictionaryReader *dictionary;
	store_series_facts_fn each;
	void *context;
	struct store_series_facts row;
};

static bool want_series(void *context, const char *event, uint64_t hash,
			const struct tally_facts *facts, GError **error)
{
	ch_dictionary_reader_want_series(((struct series_query *)context)->dictionary, hash);
	return true;
}

static bool give_series(void *context, const char *event, uint64_t hash,
			const struct tally_facts *facts, GError **error)
{
	struct series_query *work = context;
	struct tally_label labels[TALLY_MAX_LABELS];

	work->row.labels = ch_dictionary_reader_series(work->dictionary, hash, labels).labels;
	work->row.facts = *facts;
	return !labels_accept_set(work->query, work->row.source, &work->row.labels) ||
	       work->each(work->context, &work->row, error);
}

static bool visit_series(struct series_query *work, const ChScan *scan, ChSelect *select,
			 series_facts_fn visit, GError **error)
{
	g_autoptr(GStringChunk) text = g_string_chunk_new(KIB);
	struct cursor rows = select->rows;

	while (rows.left) {
		g_autoptr(SeriesFacts) table = series_facts_new();
		uint64_t id = cursor_u64(&rows);
		int64_t step = cursor_u64(&rows);

		work->row.source = g_hash_table_lookup(scan->sources, &id);
		work->row.bucket_ns = tiers_bucket(work->query, step * work->query->step_ns);
		work->row.event = ch_event_read(&rows, &work->row.measure, text);
		if (!ch_series_facts_read(&rows, table, error))
			return false;
		select->rows.failed = rows.failed || !work->row.source;
		if (!ch_select_check(select, error) ||
		    !store_query_check(work->query, series_facts_bytes(table), error) ||
		    !series_facts_each(table, visit, work, error))
			return false;
	}
	return true;
}

bool ch_series_facts(void *backend, const struct store_query *query, store_series_facts_fn each,
		     void *context, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChScan) scan = ch_scan_new(self, query, error);
	g_autoptr(ChDictionaryReader) dictionary = ch_dictionary_reader_new(self->client, query);
	g_autoptr(ChSelect) select = ch_select_new("SELECT source, ");
	struct series_query work = { query, dictionary, each, context };

	if (!scan || ch_scan_is_empty(scan))
		return scan != NULL;
	add_step(select, query);
	ch_select_add(select, ", any(event_name), any(unit), any(aggregation), "
			      "groupArray(series_facts) FROM blocks_v2 FINAL");
	ch_scan_restrict(scan, CH_SERIES_FACTS, select);
	ch_select_add(select, " GROUP BY source, step, event ORDER BY source");
	return ch_select_run(select, self->client, query, error) &&
	       visit_series(&work, scan, select, want_series, error) &&
	       ch_dictionary_reader_fetch(dictionary, select->result->len, error) &&
	       visit_series(&work, scan, select, give_series, error);
}

/* What tells one group from the next. Fields that the query does not group by are 0. */
struct group_key {
	uint64_t step, source, series, cpu;
};

struct stack_query {
	ClickHouse *self;
	const struct store_query *query;
	const char *const *by;
	TallyTree *tree;
	bool by_source, by_series, by_cpu;
	ChScan *scan;	      /* whose sources all judge label sets alike */
	const Source *source; /* one of them */
	ChDictionaryReader *dictionary;
};

/* Labels are judged here, as for every back end, and ClickHouse gets only the hashes that pass. */
static bool list_series(struct stack_query *work, GString *accepted, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT DISTINCT arrayJoin(series) FROM blocks_v2");

	ch_scan_restrict(work->scan, CH_SAMPLES, select);
	if (!ch_select_run(select, work->self->client, work->query, error))
		return false;
	for (struct cursor rows = select->rows; rows.left;)
		ch_dictionary_reader_want_series(work->dictionary, cursor_u64(&rows));
	if (!ch_dictionary_reader_fetch(work->dictionary, select->result->len, error))
		return false;
	while (select->rows.left) {
		uint64_t hash = cursor_u64(&select->rows);
		struct tally_label labels[TALLY_MAX_LABELS];
		struct series series = ch_dictionary_reader_series(work->dictionary, hash, labels);

		if (labels_accept_series(work->query, work->source, &series))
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
	add_step(select, work->query);
	ch_select_add(select,
		      "%s%s, sum(a_count), sum(a_weight) FROM blocks_v2 FINAL "
		      "ARRAY JOIN counts AS a_count, weights AS a_weight%s%s%s",
		      keys->str + strlen("step"), stack, work->tree ? ", stacks AS a_stack" : "",
		      work->by_series || filters_series ? ", series AS a_series" : "",
		      work->by_cpu || filters_cpus ? ", cpus AS a_cpu" : "");
	ch_scan_restrict(work->scan, CH_SAMPLES, select);
	if (filters_series)
		ch_select_add(select, " WHERE a_series IN accepted_series");
	if (filters_cpus)
		ch_select_add(select, " %s a_cpu IN accepted_cpus",
			      filters_series ? "AND" : "WHERE");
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
	return ch_select_run(select, work->self->client, work->query, error);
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
	weight->samples = row_read_decimal(rows);
	weight->weight = row_read_decimal(rows);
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
			work->by_source && !g_hash_table_contains(work->scan->sources, &key.source);
	}
	select->rows.failed = rows.failed;
	return ch_select_check(select, error) &&
	       ch_dictionary_reader_fetch(work->dictionary, select->result->len, error);
}

static bool hand_over(const struct stack_query *work, const struct group_key *key, GArray *rows,
		      store_group_fn each, void *context, GError **error)
{
	const Source *source = g_hash_table_lookup(work->scan->sources, &key->source);
	struct tally_label labels[TALLY_MAX_LABELS];
	struct series series = ch_dictionary_reader_series(work->dictionary, key->series, labels);
	struct tally_digits cpu = labels_cpu_text((int32_t)key->cpu - 1);
	g_autoptr(GPtrArray) values = g_ptr_array_new_null_terminated(1, NULL, true);

	for (const char *const *label = work->by; *label; label++)
		g_ptr_array_add(values,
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

		weight.node = ch_dictionary_reader_node(
			work->dictionary, read_row(work, &select->rows, &key, &weight), work->tree);
		if (rows->len == GROUP_ROWS ||
		    (rows->len && memcmp(&key, &group, sizeof(key)) != 0)) {
			if (!hand_over(work, &group, rows, each, context, error))
				return false;
			g_array_set_size(rows, 0);
		}
		group = key;
		g_array_append_val(rows, weight);
	}
	return !rows->len || hand_over(work, &group, rows, each, context, error);
}

bool ch_stacks(void *backend, const struct store_query *query, const char *const *by,
	       TallyTree *tree, store_group_fn each, void *context, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChScan) scan = ch_scan_new(self, query, error);
	g_autoptr(ChDictionaryReader) dictionary = ch_dictionary_reader_new(self->client, query);

	/* A term can be about samples on some sources only. Each such kind takes one round. */
	while (scan && !ch_scan_is_empty(scan)) {
		g_autoptr(GHashTable) alike = ch_sources_new();
		ChScan part = { query, alike, scan->cover, scan->stale };
		struct stack_query work = { self, query,	 by,
					    tree, .scan = &part, .dictionary = dictionary };
		GHashTableIter next;
		Source *source;

		g_hash_table_iter_init(&next, scan->sources);
		while (g_hash_table_iter_next(&next, NULL, (void **)&source)) {
			if (work.source && labels_sample_terms(query, source) !=
						   labels_sample_terms(query, work.source))
				continue;
			work.source = source;
			group_source(&work, source);
			g_hash_table_iter_steal(&next);
			g_hash_table_insert(alike, &source->id, source);
		}
		if (!sum_sources(&work, each, context, error))
			return false;
	}
	return scan != NULL;
}
