#include "collector/store/digest.h"

#include <xxhash.h>

/* The stacks that are shown under one marker. */
struct marked {
	const char *marker;
	uint32_t *nodes; /* the digest's node for each of the batch's; 0 until it is needed */
};

struct digester {
	const TallyBatch *batch;
	Digest *digest;
	size_t node_room;
	struct marked marked[TALLY_ENDINGS];
};

static uint64_t hash_text(const char *text, uint64_t seed)
{
	uint64_t hash = XXH3_64bits_withSeed(text, strlen(text), seed);

	return hash ? hash : 1;
}

static uint64_t hash_file(const struct tally_function *function)
{
	return hash_text(function->file, hash_text(function->build_id, function->kind));
}

static uint64_t hash_in_file(const struct tally_function *function, uint64_t file_hash)
{
	return digest_node_hash(digest_node_hash(file_hash, function->start),
				hash_text(function->name, 0));
}

uint64_t digest_function_hash(const struct tally_function *function)
{
	return hash_in_file(function, hash_file(function));
}

static const struct {
	const char *name;
	size_t offset;
} labels[] = {
	{ "comm", offsetof(struct tally_context, comm) },
	{ "cgroup", offsetof(struct tally_context, cgroup) },
	{ "unit", offsetof(struct tally_context, unit) },
	{ "container", offsetof(struct tally_context, container) },
	{ "pod", offsetof(struct tally_context, pod) },
};

#define LABEL(series, i) G_STRUCT_MEMBER(const char *, &(series)->context, labels[i].offset)

uint64_t digest_series_hash(const struct series *series)
{
	uint64_t hash = hash_text(series->event, 0);

	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		hash = hash_text(LABEL(series, i), hash);
	return hash;
}

const char *series_label(const struct series *series, const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		if (g_str_equal(labels[i].name, name))
			return LABEL(series, i);
	return NULL;
}

bool digest_is_primary(const Tally__Batch *message, size_t reading)
{
	const char *event = tally_str(message->readings[reading]->event);

	return tally_batch_find_reading(message, event) == (int)reading;
}

static void add_functions(Digest *digest, const TallyBatch *batch)
{
	const struct tally_function *hashed = NULL;
	uint64_t file_hash = 0;

	digest->functions = g_new0(struct digest_function, batch->n_functions + TALLY_ENDINGS);
	for (size_t i = 0; i < batch->n_functions; i++) {
		struct tally_function function = batch->functions[i];

		if (!hashed || hashed->build_id != function.build_id ||
		    hashed->file != function.file || hashed->kind != function.kind) {
			hashed = &batch->functions[i];
			file_hash = hash_file(hashed);
		}
		if (function.kind == TALLY_FILE(NONE) || function.kind == TALLY_FILE(JIT))
			function.start = 0;
		digest->functions[digest->n_functions++] =
			(struct digest_function){ hash_in_file(&function, file_hash), function };
	}
}

static uint32_t add_node(struct digester *digester, uint32_t parent, uint32_t function)
{
	Digest *digest = digester->digest;

	if (digest->n_nodes == digester->node_room) {
		digester->node_room *= 2;
		digest->nodes = g_renew(struct digest_node, digest->nodes, digester->node_room);
	}
	digest->nodes[digest->n_nodes] =
		(struct digest_node){ digest_node_hash(digest->nodes[parent].hash,
						       digest->functions[function].hash),
				      parent, function };
	return digest->n_nodes++;
}

static uint32_t *nodes_under(struct digester *digester, const char *marker)
{
	const struct tally_function function = { TALLY_FILE(NONE), "", "", 0, marker };
	Digest *digest = digester->digest;
	struct marked *marked = digester->marked;

	while (marked->marker && !g_str_equal(marked->marker, marker))
		marked++;
	if (!marked->marker) {
		digest->functions[digest->n_functions] =
			(struct digest_function){ digest_function_hash(&function), function };
		*marked = (struct marked){ marker, g_new0(uint32_t, digester->batch->n_nodes + 1) };
		marked->nodes[0] = add_node(digester, 0, digest->n_functions++);
	}
	return marked->nodes;
}

/* Copies a stack to under a marker. */
static uint32_t graft(struct digester *digester, uint32_t *copies, uint32_t node)
{
	struct digest_node original = digester->digest->nodes[node];

	if (!copies[node])
		copies[node] = add_node(digester, graft(digester, copies, original.parent),
					original.function);
	return copies[node];
}

static uint32_t add_series(Digest *digest, const char *event, const struct tally_context *context)
{
	struct series series = { event, *context };

	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		if (!LABEL(&series, i))
			LABEL(&series, i) = "";
	digest->series[digest->n_series] =
		(struct digest_series){ digest_series_hash(&series), series };
	return digest->n_series++;
}

static void add_rows(struct digester *digester, size_t reading)
{
	const TallyBatch *batch = digester->batch;
	const struct tally_samples *samples = &batch->samples[reading];
	const char *event = tally_str(batch->message->readings[reading]->event);
	g_autofree uint32_t *series = g_new0(uint32_t, batch->n_contexts); /* plus one */
	Digest *digest = digester->digest;

	digest->rows = g_renew(struct digest_row, digest->rows, digest->n_rows + samples->n_rows);
	digest->series = g_renew(struct digest_series, digest->series,
				 digest->n_series + MIN(batch->n_contexts, samples->n_rows));
	for (size_t i = 0; i < samples->n_rows; i++) {
		const struct tally_sample *sample = &samples->rows[i];
		const char *marker = tally_ending_marker(sample->ending);
		uint32_t node = sample->node;

		if (!sample->count && !sample->weight)
			continue;
		if (marker)
			node = graft(digester, nodes_under(digester, marker), node);
		if (!series[sample->context])
			series[sample->context] =
				1 + add_series(digest, event, &batch->contexts[sample->context]);
		digest->rows[digest->n_rows++] =
			(struct digest_row){ series[sample->context] - 1, node, sample->cpu,
					     sample->count, sample->weight };
	}
}

Digest *digest_new(const TallyBatch *batch)
{
	Digest *digest = g_new0(Digest, 1);
	struct digester digester = { batch, digest, batch->n_nodes + batch->n_nodes / 4 + 16 };

	add_functions(digest, batch);
	digest->nodes = g_new(struct digest_node, digester.node_room);
	digest->nodes[digest->n_nodes++] = (struct digest_node){ 0 };
	for (size_t i = 1; i < batch->n_nodes; i++)
		add_node(&digester, batch->nodes[i].parent,
			 batch->locations[batch->nodes[i].location].function);
	for (size_t i = 0; i < batch->message->n_readings; i++)
		if (batch->samples[i].n_rows && digest_is_primary(batch->message, i))
			add_rows(&digester, i);
	for (size_t i = 0; i < TALLY_ENDINGS; i++)
		g_free(digester.marked[i].nodes);
	return digest;
}

void digest_free(Digest *digest)
{
	g_free(digest->functions);
	g_free(digest->nodes);
	g_free(digest->series);
	g_free(digest->rows);
	g_free(digest);
}
