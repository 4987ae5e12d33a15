#include "proto/wire/builder_tables.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FIRST_NODE_ROOM 64
/*
 * A node, with spare room and what laying it out takes. At this price the largest builder, an
 * agent's window of 24 MiB, has fewer than the million nodes that a collector admits in a batch.
 */
#define NODE_BYTES 26

/* The hash stands for the text, so that a search need not visit it. */
struct text_row {
	XXH128_hash_t hash;
	const char *text;
};

struct branch_row {
	struct tally_node key;
	uint32_t node;
};

struct key_row {
	uint64_t key;
	uint64_t location;
};

#define init_table(table, row) tally_intern_init(table, sizeof(row), sizeof(row))

TallyBuilder *tally_builder_new(void)
{
	TallyBuilder *builder = g_new0(TallyBuilder, 1);

	builder->text = g_string_chunk_new(16 * KIB);
	tally_intern_init(&builder->texts, sizeof(XXH128_hash_t), sizeof(struct text_row));
	init_table(&builder->files, struct file_row);
	init_table(&builder->functions, struct function_row);
	init_table(&builder->locations, struct location_row);
	tally_intern_init(&builder->branches, sizeof(struct tally_node), sizeof(struct branch_row));
	builder->counts = g_array_new(false, false, sizeof(struct count_row));
	tally_intern_init(&builder->keys, sizeof(uint64_t), sizeof(struct key_row));
	tally_intern_init(&builder->samples, offsetof(struct sample_row, count),
			  sizeof(struct sample_row));
	tally_intern_init(&builder->estimated, offsetof(struct estimated_row, weight),
			  sizeof(struct estimated_row));
	tally_intern_init(&builder->gaps, offsetof(struct gap_row, count), sizeof(struct gap_row));
	builder->readings = g_ptr_array_new();
	builder->arena = tally_arena_new(SIZE_MAX);
	tally__batch__init(&builder->message);
	return builder;
}

void builder_drop_tables(TallyBuilder *builder)
{
	tally_intern_clear(&builder->files);
	tally_intern_clear(&builder->functions);
	tally_intern_clear(&builder->locations);
	tally_intern_clear(&builder->keys);
	g_clear_pointer(&builder->nodes, g_free);
	builder->n_nodes = builder->node_room = 0;
	tally_intern_clear(&builder->branches);
	tally_intern_clear(&builder->label_sets);
	g_clear_pointer(&builder->counts, g_array_unref);
	tally_intern_clear(&builder->samples);
	tally_intern_clear(&builder->estimated);
	tally_intern_clear(&builder->gaps);
	tally_intern_clear(&builder->texts);
}

void tally_builder_free(TallyBuilder *builder)
{
	if (!builder)
		return;
	builder_drop_tables(builder);
	g_string_chunk_free(builder->text);
	g_ptr_array_unref(builder->readings);
	tally_arena_free(builder->arena);
	g_free(builder);
}

size_t tally_builder_bytes(const TallyBuilder *builder)
{
	return builder->text_bytes + tally_intern_bytes(&builder->files) +
	       tally_intern_bytes(&builder->functions) + tally_intern_bytes(&builder->locations) +
	       tally_intern_bytes(&builder->keys) + tally_intern_bytes(&builder->branches) +
	       (size_t)builder->n_nodes * NODE_BYTES + tally_intern_bytes(&builder->texts) +
	       tally_intern_bytes(&builder->label_sets) + tally_intern_bytes(&builder->samples) +
	       tally_intern_bytes(&builder->estimated) + tally_intern_bytes(&builder->gaps) +
	       (builder->counts ? builder->counts->len * sizeof(struct count_row) : 0);
}

static XXH128_hash_t hash_text(const TallyBuilder *builder, const char *text, size_t length)
{
	return XXH3_128bits_withSeed(text, length, builder->texts.seed);
}

/* NULL stands for empty text. */
static const char *intern_text(TallyBuilder *builder, const char *text, size_t max_bytes)
{
	if (!text || !*text)
		return NULL;

	size_t length = strnlen(text, max_bytes);
	XXH128_hash_t hash = hash_text(builder, text, length);
	struct text_row *row =
		tally_intern_row(&builder->texts, tally_intern_add(&builder->texts, &hash));

	if (!row->text) {
		row->text = g_string_chunk_insert_len(builder->text, text, (gssize)length);
		builder->text_bytes += length + 1;
	}
	return row->text;
}

/* NULL if it was never interned. */
static const char *find_text(const TallyBuilder *builder, const char *text, size_t max_bytes)
{
	XXH128_hash_t hash = hash_text(builder, text, strnlen(text, max_bytes));
	uint32_t index = tally_intern_find(&builder->texts, &hash);

	if (index == TALLY_ABSENT)
		return NULL;
	return ((const struct text_row *)tally_intern_row(&builder->texts, index))->text;
}

Tally__Reading *tally_builder_add_reading(TallyBuilder *builder, const char *event)
{
	Tally__Reading *reading = tally_arena_alloc(builder->arena, sizeof(*reading));
	size_t endings_bytes = TALLY_ENDINGS * sizeof(*reading->endings);

	tally__reading__init(reading);
	reading->event = tally_bytes(intern_text(builder, event, TALLY_MAX_LABEL_BYTES));
	reading->endings =
		memset(tally_arena_alloc(builder->arena, endings_bytes), 0, endings_bytes);
	g_ptr_array_add(builder->readings, reading);
	return reading;
}

Tally__Reading *tally_builder_reading(TallyBuilder *builder, unsigned index)
{
	return g_ptr_array_index(builder->readings, index);
}

uint32_t tally_builder_find_location(const TallyBuilder *builder, uint64_t key)
{
	uint32_t index = tally_intern_find(&builder->keys, &key);

	if (index == TALLY_ABSENT)
		return TALLY_NO_LOCATION;
	return ((const struct key_row *)tally_intern_row(&builder->keys, index))->location;
}

void tally_builder_expect_location(const TallyBuilder *builder, uint64_t key)
{
	tally_intern_prefetch(&builder->keys, &key);
}

static bool is_same_mapping(const struct tally_mapping *a, const struct tally_mapping *b)
{
	return a->start == b->start && a->size == b->size && a->offset == b->offset &&
	       !g_strcmp0(a->path, b->path) && !g_strcmp0(a->build_id, b->build_id);
}

/* A frame is most often in the same file as the one before. */
static uint32_t add_file(TallyBuilder *builder, const struct tally_function *function)
{
	const struct file_row *last =
		builder->files.n_rows ? tally_intern_row(&builder->files, builder->last_file)
				      : NULL;

	if (last && last->kind == function->kind &&
	    !g_strcmp0(last->build_id, function->build_id) &&
	    !g_strcmp0(last->name, function->file) &&
	    is_same_mapping(&last->mapping, &function->mapping))
		return builder->last_file;

	struct file_row file = {
		.kind = function->kind,
		.build_id = intern_text(builder, function->build_id, TALLY_MAX_BUILD_ID_DIGITS),
		.name = intern_text(builder, function->file, TALLY_MAX_LABEL_BYTES),
		.mapping = function->mapping,
	};

	file.mapping.path = intern_text(builder, file.mapping.path, TALLY_MAX_STRING_BYTES);
	file.mapping.build_id = intern_text(builder, file.mapping.build_id, TALLY_MAX_LABEL_BYTES);
	builder->last_file = tally_intern_add(&builder->files, &file);
	return builder->last_file;
}

uint32_t tally_builder_add_location(TallyBuilder *builder, uint64_t key,
				    const struct tally_function *function, uint64_t address)
{
	return tally_builder_add_line(builder, key, function, address, 0, false);
}

uint32_t tally_builder_add_line(TallyBuilder *builder, uint64_t key,
				const struct tally_function *function, uint64_t address,
				uint32_t line, bool inlined)
{
	struct function_row row = {
		.start_line = function->start_line,
		.source_file = intern_text(builder, function->source_file, TALLY_MAX_STRING_BYTES),
		.file = add_file(builder, function),
		.start = function->start,
		.name = intern_text(builder, function->name, TALLY_MAX_STRING_BYTES),
	};
	struct location_row location = {
		.function = tally_intern_add(&builder->functions, &row),
		.line = line <= INT32_MAX ? line : 0,
		.inlined = inlined,
		.offset = address - function->start,
	};
	uint32_t index = tally_intern_add(&builder->locations, &location);

	if (key) {
		uint32_t at = tally_intern_add(&builder->keys, &key);

		((struct key_row *)tally_intern_row(&builder->keys, at))->location = index;
	}
	return index;
}

static uint32_t append_node(TallyBuilder *builder, struct tally_node node)
{
	g_assert(builder->n_nodes < UINT32_MAX / 2);
	if (++builder->n_nodes >= builder->node_room) {
		builder->node_room = MAX(FIRST_NODE_ROOM, 2 * builder->node_room);
		builder->nodes = g_renew(struct tally_node, builder->nodes, builder->node_room);
	}
	builder->nodes[builder->n_nodes] = node;
	return builder->n_nodes;
}

/*
 * A stack's new frames arrive in a row, so most nodes come straight after their parent. Those are
 * found there, and only the others take a visit to a hash table.
 */
uint32_t tally_builder_add_frame(TallyBuilder *builder, uint32_t caller, uint32_t location)
{
	struct tally_node node = { caller, location };

	if (caller == builder->n_nodes)
		return append_node(builder, node);
	if (builder->nodes[caller + 1].parent == caller &&
	    builder->nodes[caller + 1].location == location)
		return caller + 1;

	struct branch_row *branch =
		tally_intern_row(&builder->branches, tally_intern_add(&builder->branches, &node));

	if (!branch->node)
		branch->node = append_node(builder, node);
	return branch->node;
}

uint32_t tally_builder_add_stack(TallyBuilder *builder, const uint32_t *locations, size_t depth)
{
	uint32_t node = 0;

	while (depth--)
		node = tally_builder_add_frame(builder, node, locations[depth]);
	return node;
}

static uint32_t copy_location(TallyBuilder *builder, const TallyBuilder *from, uint32_t index)
{
	const struct location_row *location = tally_intern_row(&from->locations, index);
	const struct function_row *row = tally_intern_row(&from->functions, location->function);
	const struct file_row *file = tally_intern_row(&from->files, row->file);
	const struct tally_function function = { .kind = file->kind,
						 .build_id = file->build_id,
						 .file = file->name,
						 .start = row->start,
						 .name = row->name,
						 .source_file = row->source_file,
						 .start_line = row->start_line,
						 .mapping = file->mapping };

	return tally_builder_add_line(builder, 0, &function, row->start + location->offset,
				      location->line, location->inlined);
}

uint32_t tally_builder_copy_stack(TallyBuilder *builder, const TallyBuilder *from, uint32_t node,
				  GArray *copies)
{
	uint32_t *copy_of = (uint32_t *)g_array_set_size(copies, from->n_nodes + 1)->data;
	uint32_t fresh[TALLY_MAX_STACK_DEPTH];
	size_t n_fresh = 0;

	for (uint32_t at = node; at && !copy_of[at]; at = from->nodes[at].parent)
		fresh[n_fresh++] = at;
	while (n_fresh--) {
		const struct tally_node *row = &from->nodes[fresh[n_fresh]];

		copy_of[fresh[n_fresh]] = tally_builder_add_frame(
			builder, copy_of[row->parent], copy_location(builder, from, row->location));
	}
	return copy_of[node];
}

void tally_builder_declare_labels(TallyBuilder *builder, const char *const *names)
{
	Tally__Batch *message = &builder->message;
	size_t n = g_strv_length((char **)names), row_bytes = n * sizeof(const char *);

	g_assert(n <= TALLY_MAX_LABELS && !message->n_label_names);
	message->n_label_names = n;
	message->label_names = tally_arena_alloc(builder->arena, n * sizeof(*message->label_names));
	for (size_t i = 0; i < n; i++)
		message->label_names[i] =
			tally_bytes(intern_text(builder, names[i], TALLY_MAX_LABEL_BYTES));
	tally_intern_init(&builder->label_sets, row_bytes, row_bytes);
}

uint32_t tally_builder_add_label_set(TallyBuilder *builder, const char *const *values)
{
	const char *row[TALLY_MAX_LABELS];
	size_t n = builder->message.n_label_names;

	for (size_t i = 0; i < n; i++)
		row[i] = intern_text(builder, values[i], TALLY_MAX_STRING_BYTES);
	return n ? tally_intern_add(&builder->label_sets, row) : 0;
}

uint32_t tally_builder_find_label_set(const TallyBuilder *builder, const char *const *values)
{
	const char *row[TALLY_MAX_LABELS] = { 0 };
	size_t n = builder->message.n_label_names;

	for (size_t i = 0; i < n; i++)
		if (values[i] && *values[i] &&
		    !(row[i] = find_text(builder, values[i], TALLY_MAX_STRING_BYTES)))
			return TALLY_NO_LABEL_SET;

	uint32_t index = n ? tally_intern_find(&builder->label_sets, row) : 0;

	return index == TALLY_ABSENT ? TALLY_NO_LABEL_SET : index;
}

void tally_builder_add_count(TallyBuilder *builder, unsigned reading,
			     const struct tally_count *count)
{
	g_array_append_vals(builder->counts, &(struct count_row){ reading, *count }, 1);
}

static bool is_named(const TallyBuilder *builder, uint32_t index)
{
	if (!index)
		return false;

	const struct location_row *location =
		tally_intern_row(&builder->locations, builder->nodes[index].location);
	const struct function_row *function =
		tally_intern_row(&builder->functions, location->function);

	return function->name;
}

/* Samples that come already merged are taken to have equal periods. */
static void note_periods(Tally__Reading *reading, const struct tally_sample *sample)
{
	if (!sample->count)
		return;

	uint64_t period = sample->weight / sample->count;

	if (period && (!reading->period_min || period < reading->period_min))
		reading->period_min = period;
	reading->period_max = MAX(reading->period_max, period);
	reading->weight_squares +=
		(double)sample->weight * (double)sample->weight / (double)sample->count;
}

/* What merging `sample` into `row` adds to its spread: Chan's formula for two groups' variance. */
static double added_spread(const struct sample_row *row, const struct tally_sample *sample)
{
	if (!row->count || !sample->count)
		return 0;

	double held = (double)row->count, added = (double)sample->count;
	double distance = (double)row->weight / held - (double)sample->weight / added;

	return distance * distance * held * added / (held + added);
}

bool tally_builder_add_sample(TallyBuilder *builder, unsigned reading,
			      const struct tally_sample *sample)
{
	Tally__Reading *facts = tally_builder_reading(builder, reading);

	if (sample->count > UINT64_MAX - facts->kept ||
	    sample->weight > UINT64_MAX - facts->kept_weight)
		return false;

	struct sample_row key = { reading, sample->ending, sample->node, sample->label_set,
				  sample->cpu };
	uint32_t index = tally_intern_add(&builder->samples, &key);
	struct sample_row *row = tally_intern_row(&builder->samples, index);

	row->spread += added_spread(row, sample);
	row->count += sample->count;
	row->weight += sample->weight;
	facts->kept += sample->count;
	facts->kept_weight += sample->weight;
	facts->endings[sample->ending] += sample->count;
	facts->n_endings = MAX(facts->n_endings, sample->ending + 1U);
	if (!is_named(builder, sample->node))
		facts->unnamed_weight += sample->weight;
	note_periods(facts, sample);
	return true;
}

void tally_builder_add_runtime_gap(TallyBuilder *builder, unsigned reading, uint32_t label_set,
				   Tally__RuntimeGap cause, uint64_t count)
{
	struct gap_row key = { reading, label_set, cause };
	uint32_t index = tally_intern_add(&builder->gaps, &key);

	((struct gap_row *)tally_intern_row(&builder->gaps, index))->count += count;
}

void tally_builder_add_estimated(TallyBuilder *builder, unsigned reading, uint32_t label_set,
				 uint64_t weight)
{
	struct estimated_row key = { reading, label_set };
	uint32_t index = tally_intern_add(&builder->estimated, &key);

	((struct estimated_row *)tally_intern_row(&builder->estimated, index))->weight += weight;
}
