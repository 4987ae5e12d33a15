#include "collector/store/clickhouse/put.h"

#include "collector/store/admission.h"
#include "collector/store/clickhouse/blocks.h"
#include "collector/store/clickhouse/raw.h"
#include "collector/store/clickhouse/receipts.h"
#include "collector/store/clickhouse/spans.h"

/* Each insert makes a part that ClickHouse must merge, so a steady stream of commits is paced. */
#define PACE_NS (250 * NS_PER_MS)
#define UNPACED_COMMITS 200

/* One batch, with the work that its own thread could do ahead of the commit. */
struct arrival {
	struct store_item *item;
	GBytes *identity;
	Source *source;
	Digest *digest;
	GString *raw, *raw_entry;
	struct ch_receipt receipt;
	bool wanted;
};

struct commit {
	ClickHouse *self;
	struct store_query limits;
	struct ch_horizons horizons;
	GPtrArray *arrivals;
	struct tally_intern receipts; /* what the store has of each */
	GHashTable *spans;
};

typedef struct commit Commit;

static void commit_clear(Commit *commit)
{
	g_ptr_array_unref(commit->arrivals);
	tally_intern_clear(&commit->receipts);
	g_hash_table_unref(commit->spans);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Commit, commit_clear)

static void free_arrival(void *data)
{
	struct arrival *arrival = data;

	g_bytes_unref(arrival->identity);
	source_free(arrival->source);
	digest_free(arrival->digest);
	g_string_free(arrival->raw, true);
	g_string_free(arrival->raw_entry, true);
	g_free(arrival);
}

static struct arrival *prepare(struct store_item *item)
{
	const Tally__Batch *message = item->batch->message;
	struct arrival *arrival = g_new0(struct arrival, 1);
	GBytes *identity = source_identity_of_batch(item->batch);

	arrival->item = item;
	arrival->identity = identity;
	arrival->source =
		source_new(g_bytes_get_data(identity, NULL), g_bytes_get_size(identity), NULL);
	arrival->digest = digest_new(item->batch);
	arrival->raw = g_string_new(NULL);
	arrival->raw_entry = g_string_new(NULL);
	ch_raw_write(&(struct load_batch){ arrival->source, message->start_unix_ns,
					   message->sequence, message->stub,
					   cursor_over(g_bytes_get_data(item->batch->packed, NULL),
						       g_bytes_get_size(item->batch->packed)) },
		     arrival->source->id, arrival->raw, arrival->raw_entry);
	arrival->receipt = (struct ch_receipt){ .run = ch_run_id(arrival->source->run),
						.sequence = message->sequence,
						.source = arrival->source->id,
						.start_ns = message->start_unix_ns };
	return arrival;
}

bool ch_put(void *backend, struct store_item *const *items, size_t n_items, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(GPtrArray) request = g_ptr_array_new_with_free_func(free_arrival);

	for (size_t i = 0; i < n_items; i++)
		g_ptr_array_add(request, prepare(items[i]));
	g_atomic_int_inc(&self->n_putting);

	bool committed = group_commit_join(self->puts, request, error);
	g_atomic_int_add(&self->n_putting, -1);
	if (committed)
		return true;
	for (size_t i = 0; i < n_items; i++) {
		items[i]->outcome = TALLY_OUTCOME(RETRY);
		g_clear_pointer(&items[i]->reason, g_free);
	}
	return ch_push_back(error);
}

/* Announces each batch for the finest tier kept, and only then looks, so that a race is seen. */
static bool announce(Commit *commit, GError **error)
{
	const struct horizons *kept = &commit->horizons.current;
	g_autoptr(GString) rows = g_string_new(NULL), sources = g_string_new(NULL);
	ChClient *client = commit->self->client;

	for (size_t i = 0; i < commit->arrivals->len; i++) {
		struct ch_receipt *receipt =
			&((struct arrival *)commit->arrivals->pdata[i])->receipt;
		uint32_t index = tally_intern_add(&commit->receipts, receipt);

		while (tiers[receipt->entry].keep_ns &&
		       receipt->start_ns < kept->tier_ns[receipt->entry])
			receipt->entry++;
		receipt->state = CH_ANNOUNCED;
		*(struct ch_receipt *)tally_intern_row(&commit->receipts, index) = *receipt;
		ch_receipt_write(receipt, rows);
		row_u64(sources, receipt->source);
	}
	return ch_insert(client, &commit->limits, "receipts_v2", rows, error) &&
	       ch_receipts_read(&commit->receipts, client, &commit->limits, error) &&
	       (!commit->self->has_receipt_ranges ||
		ch_receipts_read_ranges(&commit->receipts, client, &commit->limits, error)) &&
	       ch_spans_read(commit->spans, client, sources, &commit->limits, error);
}

/* Counts the sources of each agent that brings a new one, and under the key 0 those of all. */
static bool count_sources(Commit *commit, GHashTable *counts, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT if(agent IN wanted, agent, 0) AS who, uniqExact(source) FROM spans_v2 "
		"WHERE " CH_READABLE " AND last_start >= %" PRId64 " GROUP BY who",
		horizons_oldest(&commit->horizons.current));
	GString *wanted = ch_select_list(select, "wanted", "id UInt64");
	size_t in_all = 0;

	for (size_t i = 0; i < commit->arrivals->len; i++) {
		const Source *source = ((struct arrival *)commit->arrivals->pdata[i])->source;

		if (!g_hash_table_contains(commit->spans, &source->id))
			row_u64(wanted, ch_agent_id(source->agent));
	}
	if (wanted->len && !ch_select_run(select, commit->self->client, &commit->limits, error))
		return false;
	while (select->rows.left) {
		uint64_t agent = cursor_u64(&select->rows), count = cursor_u64(&select->rows);

		g_hash_table_insert(counts, GSIZE_TO_POINTER(agent), GSIZE_TO_POINTER(count));
		in_all += count;
	}
	g_hash_table_insert(counts, NULL, GSIZE_TO_POINTER(in_all));
	return ch_select_check(select, error);
}

static bool admit_source(Commit *commit, struct arrival *arrival, GHashTable *counts)
{
	const ChSpan *known = g_hash_table_lookup(commit->spans, &arrival->source->id);

	if (known)
		return span_check_measures(known->span, arrival->item);

	void *agent = GSIZE_TO_POINTER(ch_agent_id(arrival->source->agent));
	size_t of_agent = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, agent));
	size_t in_all = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, NULL));

	if (!admission_check_source(arrival->item, of_agent, in_all,
				    commit->self->options->max_sources))
		return false;
	g_hash_table_insert(counts, agent, GSIZE_TO_POINTER(of_agent + 1));
	g_hash_table_insert(counts, NULL, GSIZE_TO_POINTER(in_all + 1));
	return true;
}

/* Sets the item's outcome, and says whether to write it. */
static bool judge(Commit *commit, struct arrival *arrival, GHashTable *counts)
{
	struct ch_receipt *ours = &arrival->receipt;
	struct ch_receipt *known =
		tally_intern_row(&commit->receipts, tally_intern_find(&commit->receipts, ours));
	bool sealed = known->start_ns < commit->horizons.sealed.tier_ns[known->entry];
	bool same = known->source == ours->source && known->start_ns == ours->start_ns;

	ours->state = arrival->item->batch->message->stub ? CH_STUB_STORED : CH_FULL_STORED;
	ours->entry = same ? known->entry : ours->entry;
	if (known->state > CH_ANNOUNCED ? known->state >= ours->state || sealed || !same
					: known->in_range) {
		arrival->item->outcome = TALLY_OUTCOME(DUPLICATE);
		return false;
	}
	if (sealed && same)
		return admission_refuse(arrival->item,
					"an attempt to store it was cut short, and that is now too "
					"long ago to check how far it got");
	if (!admit_source(commit, arrival, counts))
		return false;
	*known = *ours;
	arrival->item->outcome = TALLY_OUTCOME(STORED);
	return true;
}

static void add_rows(const struct arrival *arrival, ChRows *rows)
{
	const struct ch_receipt *receipt = &arrival->receipt;
	struct ch_place place = { receipt->entry, receipt->start_ns, receipt->source,
				  receipt->sequence };
	g_autoptr(ChContents) contents =
		ch_contents_of(block_facts_of(arrival->item), arrival->digest);

	ch_rows_add_block(rows, &place, contents);
	ch_rows_mark(rows, &place);
}

/* What rows refer to goes before them, and the receipts, which vouch for it all, go last. */
static bool write_wanted(Commit *commit, GError **error)
{
	g_autoptr(GString) raw = g_string_new(NULL), spans = g_string_new(NULL);
	g_autoptr(GString) receipts = g_string_new(NULL);
	g_autoptr(GHashTable) written = g_hash_table_new(NULL, NULL);
	g_autoptr(ChRows) rows = ch_rows_new();
	const struct store_query *limits = &commit->limits;
	ChClient *client = commit->self->client;

	for (size_t i = 0; i < commit->arrivals->len; i++) {
		const struct arrival *arrival = commit->arrivals->pdata[i];
		ChSpan *known = g_hash_table_lookup(commit->spans, &arrival->source->id);

		if (!arrival->wanted)
			continue;
		ch_dictionary_writer_add(commit->self->names, arrival->digest,
					 arrival->receipt.start_ns);
		if (arrival->receipt.start_ns >= commit->horizons.current.raw_ns) {
			g_string_append_len(raw, arrival->raw->str, arrival->raw->len);
			g_string_append_len(rows->catalog, arrival->raw_entry->str,
					    arrival->raw_entry->len);
		}
		if (g_hash_table_add(written, known))
			ch_span_write(known, spans);
		add_rows(arrival, rows);
		ch_receipt_write(&arrival->receipt, receipts);
	}
	return ch_dictionary_writer_insert(commit->self->names, limits, error) &&
	       ch_insert(client, limits, "spans_v2", spans, error) &&
	       ch_insert(client, limits, "batches_v2", raw, error) &&
	       ch_rows_insert(rows, client, limits, error) &&
	       ch_insert(client, limits, "receipts_v2", receipts, error);
}

/* Only where callers are many, who then gather meanwhile: one alone would gain nothing. */
static void pace(ClickHouse *self, size_t n_requests)
{
	int64_t now_ns = tally_monotonic_ns();

	if (n_requests < 2)
		return;
	self->paced_until_ns =
		MAX(self->paced_until_ns, now_ns - UNPACED_COMMITS * PACE_NS) + PACE_NS;
	if (self->paced_until_ns > now_ns)
		g_usleep((self->paced_until_ns - now_ns) / NS_PER_US);
}

bool ch_put_commit(void *backend, void *const *requests, size_t n_requests, GError **error)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
	g_auto(Commit) commit = { .self = backend,
				  .limits.deadline_ns = tally_monotonic_ns() + CH_WORK_TIMEOUT_NS,
				  .arrivals = g_ptr_array_new(),
				  .spans = ch_spans_new() };

	ch_receipts_init(&commit.receipts);
	for (size_t i = 0; i < n_requests; i++)
		g_ptr_array_extend(commit.arrivals, requests[i], NULL, NULL);
	if (!ch_horizons_get(commit.self->horizons, &commit.horizons, error) ||
	    !announce(&commit, error) || !count_sources(&commit, counts, error))
		return false;
	for (size_t i = 0; i < commit.arrivals->len; i++) {
		struct arrival *arrival = commit.arrivals->pdata[i];

		arrival->wanted = judge(&commit, arrival, counts);
		if (arrival->wanted &&
		    !ch_spans_merge(commit.spans, arrival->identity, span_of(arrival->item), error))
			return false;
	}
	if (!write_wanted(&commit, error))
		return false;
	pace(commit.self, n_requests);
	return true;
}
