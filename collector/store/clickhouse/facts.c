#include "collector/store/clickhouse/facts.h"

#include "collector/store/clickhouse/scan.h"
#include "collector/store/labels.h"

struct lookup {
	ChScan *scan;
	union {
		store_facts_fn facts;
		store_series_facts_fn series_facts;
	} each;
	void *context;
	ChDictionaryReader *dictionary;

	/* Of the rows in hand, which are one source's in one of the query's buckets: */
	const struct ch_row *rows;
	size_t n_rows;
	ChSpan *span;
	int64_t bucket_ns;
	bool span_is_fresh;
};

typedef bool (*bucket_fn)(struct lookup *lookup, GError **error);

static bool each_bucket(struct lookup *lookup, const ChInventory *inventory, bucket_fn visit,
			GError **error)
{
	const struct ch_row *rows = (const struct ch_row *)inventory->rows->data;
	const struct store_query *query = lookup->scan->query;

	for (size_t first = 0, end = 0; first < inventory->rows->len; first = end) {
		uint64_t source = rows[first].place.source;
		ChSpan *span = g_hash_table_lookup(lookup->scan->spans, &source);

		inventory->select->rows.failed |= !span;
		if (!ch_select_check(inventory->select, error))
			return false;
		lookup->span_is_fresh &= span == lookup->span;
		lookup->span = span;
		lookup->bucket_ns = tiers_bucket(query, rows[first].place.ns);
		while (end < inventory->rows->len && rows[end].place.source == source &&
		       tiers_bucket(query, rows[end].place.ns) == lookup->bucket_ns)
			end++;
		lookup->rows = rows + first;
		lookup->n_rows = end - first;
		if (!visit(lookup, error))
			return false;
	}
	return store_query_check(query, 0, error);
}

static bool skip_rows(const struct lookup *lookup, enum ch_fault_kind kind, GError **error)
{
	for (size_t i = 0; i < lookup->n_rows; i++)
		if (!ch_faults_skip(ch_client_faults(lookup->scan->client),
				    (struct ch_fault){ kind, lookup->rows[i].place },
				    lookup->scan->query, error))
			return false;
	return true;
}

/* Leaves `*measure` NULL if the span has lost the event, and the query can do without it. */
static bool find_measure(struct lookup *lookup, const char *event,
			 const struct store_measure **measure, GError **error)
{
	ChScan *scan = lookup->scan;

	*measure = span_measure(lookup->span->span, event);
	/* The event may be newer than the span that was read. */
	if (!*measure && !lookup->span_is_fresh) {
		g_autoptr(GString) id = g_string_new(NULL);

		row_u64(id, lookup->span->source->id);
		if (!ch_spans_read(scan->spans, scan->client, id, scan->query, error))
			return false;
		lookup->span_is_fresh = true;
		*measure = span_measure(lookup->span->span, event);
	}
	return *measure || skip_rows(lookup, CH_LOST_EVENT, error);
}

static bool give_facts(struct lookup *lookup, GError **error)
{
	g_autoptr(BlockFacts) sum = block_facts_new();

	for (size_t i = 0; i < lookup->n_rows; i++)
		if (!block_facts_add(sum, lookup->rows[i].body, lookup->scan->query->event, error))
			return false;
	for (unsigned i = 0; i < sum->len; i++) {
		struct store_facts *row = &g_array_index(sum, struct store_facts, i);
		const struct store_measure *measure;

		if (!find_measure(lookup, row->event, &measure, error))
			return false;
		if (!measure)
			continue;
		row->source = lookup->span->source;
		row->measure = *measure;
		row->bucket_ns = lookup->bucket_ns;
		if (!lookup->each.facts(lookup->context, row, error))
			return false;
	}
	return true;
}

static bool give_round_of_facts(void *lookup, const ChInventory *inventory, GError **error)
{
	return each_bucket(lookup, inventory, give_facts, error);
}

bool ch_facts(void *backend, const struct store_query *query, store_facts_fn each, void *context,
	      GError **error)
{
	g_autoptr(ChScan) scan = ch_scan_new(backend, query, error);

	return scan && ch_scan_read(scan, CH_FACTS, give_round_of_facts,
				    &(struct lookup){ scan, { .facts = each }, context }, error);
}

static bool each_series(struct lookup *lookup, series_facts_fn visit, GError **error)
{
	g_autoptr(SeriesFacts) table = series_facts_new();
	const struct store_query *query = lookup->scan->query;

	for (size_t i = 0; i < lookup->n_rows; i++)
		if (!series_facts_add_packed(table, lookup->rows[i].body, query->event, error))
			return false;
	return store_query_check(query, series_facts_bytes(table), error) &&
	       series_facts_each(table, visit, lookup, error);
}

static bool want_series(void *context, const char *event, uint64_t hash,
			const struct tally_facts *facts, GError **error)
{
	ch_dictionary_reader_want_series(((struct lookup *)context)->dictionary, hash);
	return true;
}

static bool want_all_series(struct lookup *lookup, GError **error)
{
	return each_series(lookup, want_series, error);
}

static bool give_series(void *context, const char *event, uint64_t hash,
			const struct tally_facts *facts, GError **error)
{
	struct lookup *lookup = context;
	const Source *source = lookup->span->source;
	struct tally_label labels[TALLY_MAX_LABELS];
	struct series series = ch_dictionary_reader_series(lookup->dictionary, hash, labels);
	const struct store_measure *measure;

	if (ch_dictionary_reader_lacks_series(lookup->dictionary, hash))
		return skip_rows(lookup, CH_LOST_NAMES, error);
	if (!find_measure(lookup, event, &measure, error))
		return false;
	return !measure || !labels_accept_set(lookup->scan->query, source, &series.labels) ||
	       lookup->each.series_facts(lookup->context,
					 &(struct store_series_facts){ source, event, *measure,
								       series.labels,
								       lookup->bucket_ns, *facts },
					 error);
}

static bool give_all_series(struct lookup *lookup, GError **error)
{
	return each_series(lookup, give_series, error);
}

static bool give_round_of_series(void *context, const ChInventory *inventory, GError **error)
{
	struct lookup *lookup = context;

	return each_bucket(lookup, inventory, want_all_series, error) &&
	       ch_dictionary_reader_fetch(lookup->dictionary, inventory->select->result->len,
					  error) &&
	       each_bucket(lookup, inventory, give_all_series, error);
}

bool ch_series_facts(void *backend, const struct store_query *query, store_series_facts_fn each,
		     void *context, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChScan) scan = ch_scan_new(self, query, error);
	g_autoptr(ChDictionaryReader) dictionary = ch_dictionary_reader_new(self->client, query);

	return scan &&
	       ch_scan_read(scan, CH_SERIES_FACTS, give_round_of_series,
			    &(struct lookup){ scan, { .series_facts = each }, context, dictionary },
			    error);
}
