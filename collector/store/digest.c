#include "collector/store/digest.h"

#include <xxhash.h>

#include "tally/base/intern.h"

/* The stacks that are shown under one marker. */
struct marked {
	const char *marker;
	uint32_t *nodes; /* the digest's node for each of the batch's; 0 until it is needed */
};

struct digester {
	const TallyBatch *batch;
	Digest *digest;
	size_t node_room, series_room;
	struct marked marked[TALLY_ENDINGS];
	const char *event; /* of the reading in hand */
	/* For each label set, the index of its series plus one, or 0 until it is needed: */
	uint32_t *sampled; /* the series of that event */
	uint32_t *bare;	   /* the one of no event, which all counters share */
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
	uint64_t hash = digest_node_hash(digest_node_hash(file_hash, function->start),
					 hash_text(function->name, 0));

	if (function->source_file && *function->source_file)
		hash = hash_text(function->source_file, hash);
	return function->start_line ? digest_node_hash(hash, function->start_line) : hash;
}

uint64_t digest_function_hash(const struct tally_function *function)
{
	return hash_in_file(function, hash_file(function));
}

static uint64_t hash_labels(const struct tally_label_set *set)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < set->n_labels; i++)
		hash = hash_text(set->labels[i].value, hash_text(set->labels[i].name, hash));
	return hash;
}

uint64_t digest_series_hash(const struct series *series)
{
	return hash_text(series->event, hash_labels(&series->labels));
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
		/* Elsewhere it is an address in one process, which would multiply stacks. */
		if (function.kind != TALLY_FILE(USER) && function.kind != TALLY_FILE(KERNEL))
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
	const struct tally_function function = { TALLY_FILE(NONE), "", "", 0, marker, "" };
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

static uint32_t series_of(struct digester *digester, uint32_t *known, const char *event,
			  uint32_t label_set)
{
	struct series series = { event, digester->batch->label_sets[label_set] };
	Digest *digest = digester->digest;

	if (known[label_set])
		return known[label_set] - 1;
	if (digest->n_series == digester->series_room) {
		digester->series_room = 2 * digester->series_room + 16;
		digest->series =
			g_renew(struct digest_series, digest->series, digester->series_room);
	}
	digest->series[digest->n_series] =
		(struct digest_series){ digest_series_hash(&series), series };
	known[label_set] = digest->n_series + 1;
	return digest->n_series++;
}

static void add_facts(void *context, uint32_t label_set, const struct tally_facts *facts)
{
	struct digester *digester = context;
	uint32_t series = digester->sampled[label_set]
				  ? digester->sampled[label_set] - 1
				  : series_of(digester, digester->bare, "", label_set);

	series_facts_add(digester->digest->series_facts, digester->event, series, facts);
}

static void add_reading(struct digester *digester, size_t reading)
{
	const TallyBatch *batch = digester->batch;
	const struct tally_samples *samples = &batch->samples[reading];
	Digest *digest = digester->digest;

	digester->event = tally_str(batch->message->readings[reading]->event);
	digester->sampled = g_new0(uint32_t, batch->n_label_sets);
	digest->rows = g_renew(struct digest_row, digest->rows, digest->n_rows + samples->n_rows);
	for (size_t i = 0; i < samples->n_rows; i++) {
		const struct tally_sample *sample = &samples->rows[i];
		const char *marker = tally_ending_marker(sample->ending);
		uint32_t node = sample->node;

		if (!sample->count && !sample->weight)
			continue;
		if (marker)
			node = graft(digester, nodes_under(digester, marker), node);
		digest->rows[digest->n_rows++] =
			(struct digest_row){ series_of(digester, digester->sampled, digester->event,
						       sample->label_set),
					     node, sample->cpu, sample->count, sample->weight };
	}
	tally_facts_of_label_sets(batch, reading, add_facts, digester);
	g_free(digester->sampled);
}

Digest *digest_new(const TallyBatch *batch)
{
	Digest *digest = g_new0(Digest, 1);
	struct digester digester = { batch, digest, batch->n_nodes + batch->n_nodes / 4 + 16 };

	digester.bare = g_new0(uint32_t, batch->n_label_sets);
	digest->series_facts = series_facts_new();
	add_functions(digest, batch);
	digest->nodes = g_new(struct digest_node, digester.node_room);
	digest->nodes[digest->n_nodes++] = (struct digest_node){ 0 };
	for (size_t i = 1; i < batch->n_nodes; i++)
		add_node(&digester, batch->nodes[i].parent,
			 batch->locations[batch->nodes[i].location].function);
	for (size_t i = 0; i < batch->message->n_readings; i++)
		if ((batch->samples[i].n_rows || batch->message->readings[i]->n_counter_label_set ||
		     batch->message->exported) &&
		    digest_is_primary(batch->message, i))
			add_reading(&digester, i);
	for (size_t i = 0; i < TALLY_ENDINGS; i++)
		g_free(digester.marked[i].nodes);
	g_free(digester.bare);
	return digest;
}

/* The entries of one of a block's tables that it uses, numbered afresh. A key is an old index. */
static uint32_t renumber(struct tally_intern *used, uint32_t index)
{
	return tally_intern_add(used, &index);
}

static uint32_t old_index(const struct tally_intern *used, uint32_t index)
{
	return *(const uint32_t *)tally_intern_row(used, index);
}

/* Numbers a stack's callers before it. */
static uint32_t renumber_node(struct tally_intern *used, const struct tally_tree_node *nodes,
			      uint32_t node)
{
	uint32_t index = tally_intern_find(used, &node);

	if (index != TALLY_ABSENT)
		return index;
	renumber_node(used, nodes, nodes[node].parent);
	return renumber(used, node);
}

struct renumbering {
	struct tally_intern functions, nodes, series;
	SeriesFacts *series_facts;
};

static bool renumber_facts(void *context, const char *event, uint64_t key,
			   const struct tally_facts *facts, GError **error)
{
	struct renumbering *used = context;

	series_facts_add(used->series_facts, event, renumber(&used->series, key), facts);
	return true;
}

static void copy_stacks(Digest *digest, const struct load_block *block, struct renumbering *used)
{
	digest->n_nodes = used->nodes.n_rows;
	digest->nodes = g_new0(struct digest_node, digest->n_nodes);
	digest->functions = g_new0(struct digest_function, digest->n_nodes);
	for (uint32_t i = 1; i < digest->n_nodes; i++) {
		struct tally_tree_node node = block->nodes[old_index(&used->nodes, i)];
		const struct tally_function *original = &block->functions[node.function];
		uint32_t parent = renumber(&used->nodes, node.parent);
		uint32_t function = renumber(&used->functions, node.function);

		if (function == digest->n_functions)
			digest->functions[digest->n_functions++] =
				(struct digest_function){ digest_function_hash(original),
							  *original };
		digest->nodes[i] =
			(struct digest_node){ digest_node_hash(digest->nodes[parent].hash,
							       digest->functions[function].hash),
					      parent, function };
	}
}

Digest *digest_of_block(const struct load_block *block)
{
	struct renumbering used = { .series_facts = series_facts_new() };
	Digest *digest = g_new0(Digest, 1);

	tally_intern_init(&used.functions, sizeof(uint32_t), sizeof(uint32_t));
	tally_intern_init(&used.nodes, sizeof(uint32_t), sizeof(uint32_t));
	tally_intern_init(&used.series, sizeof(uint32_t), sizeof(uint32_t));
	renumber(&used.nodes, 0);
	digest->n_rows = block->n_samples;
	digest->rows = g_new(struct digest_row, digest->n_rows);
	for (size_t i = 0; i < digest->n_rows; i++) {
		const struct load_sample *sample = &block->samples[i];

		digest->rows[i] =
			(struct digest_row){ renumber(&used.series, sample->series),
					     renumber_node(&used.nodes, block->nodes, sample->node),
					     sample->cpu, sample->count, sample->weight };
	}
	copy_stacks(digest, block, &used);
	if (block->series_facts)
		series_facts_each(block->series_facts, renumber_facts, &used, NULL);
	digest->series_facts = used.series_facts;
	digest->n_series = used.series.n_rows;
	digest->series = g_new(struct digest_series, digest->n_series);
	for (uint32_t i = 0; i < digest->n_series; i++) {
		const struct series *series = &block->series[old_index(&used.series, i)];

		digest->series[i] = (struct digest_series){ digest_series_hash(series), *series };
	}
	tally_intern_clear(&used.functions);
	tally_intern_clear(&used.nodes);
	tally_intern_clear(&used.series);
	return digest;
}

SeriesFacts *digest_series_facts_by_hash(const Digest *digest)
{
	g_autofree uint64_t *hashes = g_new(uint64_t, digest->n_series);

	for (size_t i = 0; i < digest->n_series; i++)
		hashes[i] = digest->series[i].hash;
	return series_facts_rekeyed(digest->series_facts, hashes);
}

/* A stub has no samples, so it knows each label set by the hash of its series of no event. */
struct series_place {
	uint64_t event_hash, bare_hash; /* the key */
	uint32_t index;
};

struct subtraction {
	Digest *digest;
	struct tally_intern places;
};

static bool subtract_row(void *context, const char *event, uint64_t hash,
			 const struct tally_facts *facts, GError **error)
{
	struct subtraction *work = context;
	uint32_t place = tally_intern_find(&work->places,
					   &(struct series_place){ hash_text(event, 0), hash });
	struct tally_facts negated = { 0 };

	if (place == TALLY_ABSENT)
		place = tally_intern_find(&work->places,
					  &(struct series_place){ hash_text("", 0), hash });
	if (place == TALLY_ABSENT)
		return true;
	for (size_t i = 0; i < TALLY_SUMS; i++)
		negated.sum[i] = -facts->sum[i];
	series_facts_add(work->digest->series_facts, event,
			 ((struct series_place *)tally_intern_row(&work->places, place))->index,
			 &negated);
	return true;
}

void digest_subtract_stub(Digest *digest, SeriesFacts *of_stub)
{
	struct subtraction work = { digest };

	tally_intern_init(&work.places, offsetof(struct series_place, index),
			  sizeof(struct series_place));
	for (uint32_t i = 0; i < digest->n_series; i++) {
		const struct series *series = &digest->series[i].series;
		struct series_place place = { hash_text(series->event, 0),
					      hash_text("", hash_labels(&series->labels)), i };
		uint32_t row = tally_intern_add(&work.places, &place);

		*(struct series_place *)tally_intern_row(&work.places, row) = place;
	}
	series_facts_each(of_stub, subtract_row, &work, NULL);
	tally_intern_clear(&work.places);
}

void digest_free(Digest *digest)
{
	g_free(digest->functions);
	g_free(digest->nodes);
	g_free(digest->series);
	g_free(digest->rows);
	series_facts_free(digest->series_facts);
	g_free(digest);
}
