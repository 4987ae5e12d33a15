/* Answers store_series_facts(). */
#include "collector/store/labels.h"
#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/scan.h"

#define SERIES_BYTES 300 /* about what one takes in a dictionary */
/* A bucket's rows are handed over in parts once they take this much. */
#define TABLE_BYTES (4 * MIB)

struct held_dictionary {
	Dictionary *dictionary;
	uint32_t n_series; /* that may be read */
};

typedef struct {
	Scan *scan;
	store_series_facts_fn each;
	void *context;
	GArray *dictionaries; /* struct held_dictionary */
	size_t bytes;

	/* Of the rows in hand: */
	const Span *span;
	int64_t dictionary, bucket_ns;
} Lookup;

static void clear_held(void *held)
{
	g_clear_pointer(&((struct held_dictionary *)held)->dictionary, dictionary_unref);
}

static struct held_dictionary *held_dictionary(Lookup *lookup)
{
	GArray *all = lookup->dictionaries;

	for (unsigned i = 0; i < all->len; i++) {
		struct held_dictionary *held = &g_array_index(all, struct held_dictionary, i);

		if (held->dictionary->id == lookup->dictionary)
			return held;
	}
	g_array_set_size(all, all->len + 1);
	return &g_array_index(all, struct held_dictionary, all->len - 1);
}

static const struct series *find_series(Lookup *lookup, uint64_t number, GError **error)
{
	struct held_dictionary *held = held_dictionary(lookup);
	Dictionaries *dictionaries = lookup->scan->store->dictionaries;

	/* The dictionary may have grown since the scan last moved to a later transaction. */
	if (number >= held->n_series) {
		clear_held(held);
		held->dictionary = dictionaries_get(dictionaries, lookup->scan->connection,
						    lookup->dictionary, false, error);
		if (!held->dictionary) {
			g_array_set_size(lookup->dictionaries, 0);
			lookup->bytes = 0;
			return NULL;
		}
		lookup->bytes -= (size_t)held->n_series * SERIES_BYTES;
		held->n_series = dictionaries_extent(dictionaries, lookup->scan->connection,
						     held->dictionary)
					 .series;
		lookup->bytes += (size_t)held->n_series * SERIES_BYTES;
	}
	if (number >= held->n_series) {
		unpack_fail(error, "block");
		return NULL;
	}
	return &held->dictionary->series[number];
}

static bool give_row(void *context, const char *event, uint64_t key,
		     const struct tally_facts *facts, GError **error)
{
	Lookup *lookup = context;
	const Source *source = lookup->span->view.source;
	const struct store_measure *measure = span_measure(lookup->span, event);
	const struct series *series = find_series(lookup, key, error);

	if (!series)
		return false;
	if (!measure)
		return unpack_fail(error, "span");
	return !labels_accept_set(lookup->scan->query, source, &series->labels) ||
	       lookup->each(lookup->context,
			    &(struct store_series_facts){ source, event, *measure, series->labels,
							  lookup->bucket_ns, *facts },
			    error);
}

/* Sums the blocks from `*next` on that share a bucket and a dictionary, and moves past them. */
static bool give_blocks(Lookup *lookup, unsigned *next, GError **error)
{
	Scan *scan = lookup->scan;
	const struct scanned_block *blocks = (const void *)scan->blocks->data;
	g_autoptr(SeriesFacts) table = series_facts_new();

	lookup->dictionary = blocks[*next].dictionary;
	lookup->bucket_ns = tiers_bucket(scan->query, blocks[*next].start_ns);
	do
		blocks_read_series_facts(scan->connection, blocks[*next].id, scan->query->event,
					 table);
	while (++*next < scan->blocks->len && blocks[*next].dictionary == lookup->dictionary &&
	       tiers_bucket(scan->query, blocks[*next].start_ns) == lookup->bucket_ns &&
	       series_facts_bytes(table) < TABLE_BYTES);
	return connection_check(scan->connection, error) &&
	       series_facts_each(table, give_row, lookup, error) &&
	       store_query_check(scan->query, scan->bytes + lookup->bytes, error);
}

static bool give_source(void *context, const Source *source, GError **error)
{
	Lookup *lookup = context;
	g_autoptr(Span) span = NULL;

	if (!scan_read_blocks(lookup->scan, source, false, error))
		return false;
	span = scan_find_span(lookup->scan->connection, source->id);
	if (!span)
		return connection_check(lookup->scan->connection, error);
	span->view.source = source;
	lookup->span = span;
	for (unsigned next = 0; next < lookup->scan->blocks->len;)
		if (!give_blocks(lookup, &next, error))
			return false;
	return true;
}

bool lookup_series_facts(void *store, const struct store_query *query, store_series_facts_fn each,
			 void *context, GError **error)
{
	g_autoptr(Scan) scan = scan_begin(store, query, error);
	g_autoptr(GArray) dictionaries = g_array_new(false, true, sizeof(struct held_dictionary));
	Lookup lookup = { scan, each, context, dictionaries };

	g_array_set_clear_func(dictionaries, clear_held);
	return scan && scan_visit(scan, give_source, &lookup, error);
}
