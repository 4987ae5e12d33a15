#include "collector/store/clickhouse/transfer.h"

#include "collector/store/backend.h"
#include "collector/store/clickhouse/raw.h"
#include "collector/store/clickhouse/rollups.h"
#include "collector/store/source.h"

#define RAW_INSERT_BYTES (16 * MIB)

enum { BY_SOURCE, BY_CPU, BY_COMM, BY_CGROUP, BY_UNIT, BY_CONTAINER, BY_POD };

static const char *const every_label[] = { SOURCE_ID_LABEL, "cpu",	 "comm", "cgroup",
					   "unit",	    "container", "pod",	 NULL };

/* The samples of one source in one bucket. Until the tree is whole, a `stack` is its node. */
struct bucket {
	uint64_t source;
	int64_t start_ns;
	GArray *samples;
};

typedef struct {
	ClickHouse *self;
	const struct ch_piece *piece;
	struct store_query query;
	ChRows *rows;
	GString *raw;
	GHashTable *sampled_events;
	struct tally_intern buckets;
	GStringChunk *text;
	GArray *series, *leaves; /* as a digest lists them */
} Transfer;

static void transfer_clear(Transfer *transfer)
{
	for (uint32_t i = 0; i < transfer->buckets.n_rows; i++)
		g_array_unref(((struct bucket *)tally_intern_row(&transfer->buckets, i))->samples);
	tally_intern_clear(&transfer->buckets);
	ch_rows_free(transfer->rows);
	g_string_free(transfer->raw, true);
	g_hash_table_unref(transfer->sampled_events);
	g_string_chunk_free(transfer->text);
	g_array_unref(transfer->series);
	g_array_unref(transfer->leaves);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Transfer, transfer_clear)

static const char *keep(Transfer *transfer, const char *text)
{
	return g_string_chunk_insert_const(transfer->text, text);
}

static GArray *samples_of(Transfer *transfer, uint64_t source, int64_t start_ns)
{
	uint32_t index = tally_intern_add(&transfer->buckets, &(struct bucket){ source, start_ns });
	struct bucket *bucket = tally_intern_row(&transfer->buckets, index);

	if (!bucket->samples)
		bucket->samples = g_array_new(false, false, sizeof(struct ch_sample));
	return bucket->samples;
}

static bool take_facts(void *context, const struct store_facts *row, GError **error)
{
	Transfer *transfer = context;
	struct ch_place place = { transfer->piece->tier, row->bucket_ns, row->source->id };

	ch_rows_add_facts(transfer->rows, &place, row);
	samples_of(transfer, place.source, place.ns); /* so that it gets its mark */
	if (row->facts.sum[SUM_KEPT] || row->facts.sum[SUM_KEPT_WEIGHT])
		g_hash_table_add(transfer->sampled_events, (char *)keep(transfer, row->event));
	return true;
}

static bool take_samples(void *context, const struct store_group *group, GError **error)
{
	Transfer *transfer = context;
	const char *const *values = group->values;
	const char *event = transfer->query.event;
	struct digest_series series = {
		.series = { event,
			    { keep(transfer, values[BY_COMM]), keep(transfer, values[BY_CGROUP]),
			      keep(transfer, values[BY_UNIT]), keep(transfer, values[BY_CONTAINER]),
			      keep(transfer, values[BY_POD]) } }
	};
	GArray *samples = samples_of(transfer, g_ascii_strtoull(values[BY_SOURCE], NULL, 16),
				     group->bucket_ns);
	uint64_t cpu = *values[BY_CPU] ? g_ascii_strtoull(values[BY_CPU], NULL, 10) + 1 : 0;

	series.hash = digest_series_hash(&series.series);
	g_array_append_val(transfer->series, series);
	for (const struct store_weight *row = group->rows; row < group->rows + group->n_rows;
	     row++) {
		struct ch_sample sample = { ch_event_id(event), series.hash, row->node, cpu,
					    row->samples,	row->weight };
		struct digest_row leaf = { .node = row->node };

		g_array_append_val(samples, sample);
		g_array_append_val(transfer->leaves, leaf);
	}
	return true;
}

/* Gives the tree's stacks the hashes that they had in their batches, and makes the rows. */
static void add_buckets(Transfer *transfer, const TallyTree *tree)
{
	Digest digest = { .series = (void *)transfer->series->data,
			  .n_series = transfer->series->len,
			  .rows = (void *)transfer->leaves->data,
			  .n_rows = transfer->leaves->len };
	const struct tally_function *functions = tally_tree_functions(tree, &digest.n_functions);
	const struct tally_tree_node *nodes = tally_tree_nodes(tree, &digest.n_nodes);
	g_autofree struct digest_function *hashed =
		g_new(struct digest_function, digest.n_functions);
	g_autofree struct digest_node *stacks = g_new0(struct digest_node, digest.n_nodes);

	for (size_t i = 0; i < digest.n_functions; i++)
		hashed[i] = (struct digest_function){ digest_function_hash(&functions[i]),
						      functions[i] };
	for (size_t i = 1; i < digest.n_nodes; i++)
		stacks[i] = (struct digest_node){ digest_node_hash(stacks[nodes[i].parent].hash,
								   hashed[nodes[i].function].hash),
						  nodes[i].parent, nodes[i].function };
	digest.functions = hashed;
	digest.nodes = stacks;
	ch_words_add(transfer->self->words, &digest, transfer->piece->from_ns);

	for (uint32_t i = 0; i < transfer->buckets.n_rows; i++) {
		struct bucket *bucket = tally_intern_row(&transfer->buckets, i);
		struct ch_place place = { transfer->piece->tier, bucket->start_ns, bucket->source };
		struct ch_sample *samples = (struct ch_sample *)bucket->samples->data;

		for (size_t j = 0; j < bucket->samples->len; j++)
			samples[j].stack = stacks[samples[j].stack].hash;
		ch_rows_add_samples(transfer->rows, &place, bucket->samples);
		ch_rows_mark(transfer->rows, &place);
	}
}

static bool copy_tier(Transfer *transfer, void *vault, GError **error)
{
	g_autoptr(TallyTree) tree = tally_tree_new();
	struct store_query *query = &transfer->query;
	ChClient *client = transfer->self->client;
	GHashTableIter events;

	if (!sqlite_backend.facts(vault, query, take_facts, transfer, error))
		return false;
	g_hash_table_iter_init(&events, transfer->sampled_events);
	while (g_hash_table_iter_next(&events, (void **)&query->event, NULL))
		if (!sqlite_backend.stacks(vault, query, every_label, tree, take_samples, transfer,
					   error))
			return false;
	query->event = NULL;
	add_buckets(transfer, tree);
	return ch_words_insert(transfer->self->words, NULL, error) &&
	       ch_rows_insert(transfer->rows, client, NULL, error);
}

static bool flush_raw(Transfer *transfer, GError **error)
{
	bool done = ch_insert(transfer->self->client, NULL, "batches", transfer->raw, error);

	g_string_truncate(transfer->raw, 0);
	return done;
}

static bool take_batch(void *context, const struct store_source *source, const TallyBatch *batch,
		       GError **error)
{
	Transfer *transfer = context;

	ch_raw_write(batch, source->id, transfer->raw);
	return transfer->raw->len < RAW_INSERT_BYTES || flush_raw(transfer, error);
}

bool ch_transfer(ClickHouse *self, void *vault, const struct ch_piece *piece, GError **error)
{
	g_auto(Transfer) transfer = {
		.self = self,
		.piece = piece,
		/* A step as wide as the tier reads that tier, and one of 1 ns single windows. */
		.query = { .from_ns = piece->from_ns,
			   .to_ns = piece->to_ns,
			   .step_ns = piece->tier ? tiers[piece->tier].width_ns : 1,
			   .match = piece->agents },
		.rows = ch_rows_new(),
		.raw = g_string_new(NULL),
		.sampled_events = g_hash_table_new(NULL, NULL),
		.text = g_string_chunk_new(4 * KIB),
		.series = g_array_new(false, false, sizeof(struct digest_series)),
		.leaves = g_array_new(false, false, sizeof(struct digest_row)),
	};

	tally_intern_init(&transfer.buckets, offsetof(struct bucket, samples),
			  sizeof(struct bucket));
	if (!copy_tier(&transfer, vault, error))
		return false;
	transfer.query.from_ns = MAX(piece->from_ns, piece->raw_ns);
	transfer.query.step_ns = 0;
	return transfer.query.from_ns >= piece->to_ns ||
	       (sqlite_backend.batches(vault, &transfer.query, take_batch, &transfer, error) &&
		flush_raw(&transfer, error));
}
