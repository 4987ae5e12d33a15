/*
 * Lays a builder's tables out for the wire. Each is sorted so that its columns are small
 * differences, and the tree goes depth first, so that most nodes follow their parent and repeated
 * call chains are repeated bytes for zstd to find.
 */
#include <float.h>

#include "proto/wire/builder_tables.h"

#define NEW(builder, field, n)                                                                     \
	((field) = tally_arena_alloc((builder)->arena, (n) * sizeof(*(field))))
/* Sets one value of a column of `n`, which is left out of the message while all of it is 0. */
#define SET_OPTIONAL(message, column, i, n, value)                                                 \
	((message)->column[i] = (value),                                                           \
	 (message)->n_##column = (message)->column[i] ? (n) : (message)->n_##column)

struct sort_key {
	uint64_t major, minor;
	uint32_t index;
};

static uint8_t byte_of(const struct sort_key *key, unsigned byte)
{
	return (byte < 8 ? key->minor : key->major) >> byte % 8 * 8;
}

/* A stable radix sort. Keys differ in only a few bytes, so it takes far less time than qsort(). */
static void sort_keys(struct sort_key *keys, size_t n)
{
	g_autofree struct sort_key *spare = g_new(struct sort_key, n);
	struct sort_key differing = { 0 }, *from = keys, *to = spare;

	for (size_t i = 1; i < n; i++) {
		differing.major |= keys[i].major ^ keys[0].major;
		differing.minor |= keys[i].minor ^ keys[0].minor;
	}
	for (unsigned byte = 0; byte < 2 * sizeof(uint64_t); byte++) {
		if (!byte_of(&differing, byte))
			continue;

		uint32_t places[UINT8_MAX + 2] = { 0 };

		for (size_t i = 0; i < n; i++)
			places[byte_of(&from[i], byte) + 1]++;
		for (size_t value = 1; value <= UINT8_MAX; value++)
			places[value] += places[value - 1];
		for (size_t i = 0; i < n; i++)
			to[places[byte_of(&from[i], byte)]++] = from[i];
		from = to;
		to = from == keys ? spare : keys;
	}
	if (from != keys)
		memcpy(keys, from, n * sizeof(*keys));
}

static uint32_t string_index(struct tally_intern *strings, const char *text)
{
	return tally_intern_add(strings, &text);
}

static void lay_files(TallyBuilder *builder)
{
	Tally__Batch *message = &builder->message;

	message->n_files = builder->files.n_rows;
	NEW(builder, message->files, message->n_files);
	for (uint32_t i = 0; i < message->n_files; i++) {
		const struct file_row *row = tally_intern_row(&builder->files, i);
		Tally__File *file = NEW(builder, message->files[i], 1);

		tally__file__init(file);
		file->kind = row->kind;
		file->build_id = tally_bytes(row->build_id);
		file->name = tally_bytes(row->name);
		file->mapping_start = row->mapping.start;
		file->mapping_size = row->mapping.size;
		file->mapping_offset = row->mapping.offset;
		file->mapping_path = tally_bytes(row->mapping.path);
		file->mapping_build_id = tally_bytes(row->mapping.build_id);
	}
}

static void lay_label_sets(TallyBuilder *builder, struct tally_intern *strings)
{
	Tally__Batch *message = &builder->message;
	const char *const *values = (const char *const *)builder->label_sets.rows;

	message->n_label_values = builder->label_sets.n_rows * message->n_label_names;
	NEW(builder, message->label_values, message->n_label_values);
	for (size_t i = 0; i < message->n_label_values; i++)
		message->label_values[i] = string_index(strings, values[i]);
}

static void lay_strings(TallyBuilder *builder, const struct tally_intern *strings)
{
	Tally__Batch *message = &builder->message;

	message->n_strings = strings->n_rows;
	NEW(builder, message->strings, message->n_strings);
	for (uint32_t i = 0; i < strings->n_rows; i++)
		message->strings[i] = tally_bytes(*(const char **)tally_intern_row(strings, i));
}

/* This and the next two return where each row went. */
static uint32_t *lay_functions(TallyBuilder *builder, struct tally_intern *strings)
{
	Tally__Batch *message = &builder->message;
	size_t n = builder->functions.n_rows;
	g_autofree struct sort_key *keys = g_new(struct sort_key, n);
	uint32_t *moved = g_new0(uint32_t, n + 1);

	for (uint32_t i = 0; i < n; i++) {
		const struct function_row *row = tally_intern_row(&builder->functions, i);

		keys[i] = (struct sort_key){ row->file, row->start, i };
	}
	sort_keys(keys, n);
	message->n_function_file = message->n_function_start = message->n_function_name = n;
	NEW(builder, message->function_file, n);
	NEW(builder, message->function_start, n);
	NEW(builder, message->function_name, n);
	NEW(builder, message->function_source_file, n);
	NEW(builder, message->function_start_line, n);
	for (uint32_t i = 0; i < n; i++) {
		const struct function_row *row =
			tally_intern_row(&builder->functions, keys[i].index);
		bool same_file = i && keys[i - 1].major == row->file;

		moved[keys[i].index] = i;
		message->function_file[i] = row->file;
		message->function_start[i] = row->start - (same_file ? keys[i - 1].minor : 0);
		message->function_name[i] = string_index(strings, row->name);
		SET_OPTIONAL(message, function_source_file, i, n,
			     row->source_file ? string_index(strings, row->source_file) : 0);
		SET_OPTIONAL(message, function_start_line, i, n, row->start_line);
	}
	return moved;
}

static uint32_t *lay_locations(TallyBuilder *builder, const uint32_t *functions)
{
	Tally__Batch *message = &builder->message;
	size_t n = builder->locations.n_rows;
	g_autofree struct sort_key *keys = g_new(struct sort_key, n);
	uint32_t *moved = g_new0(uint32_t, n + 1);

	for (uint32_t i = 0; i < n; i++) {
		const struct location_row *row = tally_intern_row(&builder->locations, i);

		keys[i] = (struct sort_key){ functions[row->function], row->offset, i };
	}
	sort_keys(keys, n);
	message->n_location_function = message->n_location_offset = n;
	NEW(builder, message->location_function, n);
	NEW(builder, message->location_offset, n);
	NEW(builder, message->location_line, n);
	NEW(builder, message->location_inlined, n);
	for (uint32_t i = 0; i < n; i++) {
		const struct location_row *row =
			tally_intern_row(&builder->locations, keys[i].index);

		moved[keys[i].index] = i;
		message->location_function[i] = keys[i].major - (i ? keys[i - 1].major : 0);
		message->location_offset[i] = keys[i].minor;
		SET_OPTIONAL(message, location_line, i, n, row->line);
		SET_OPTIONAL(message, location_inlined, i, n, row->inlined);
	}
	return moved;
}

/* Of siblings, the one with the fewest nodes below it goes first, to keep all near their parent. */
static uint32_t *lay_nodes(TallyBuilder *builder, const uint32_t *locations)
{
	Tally__Batch *message = &builder->message;
	const struct tally_node *rows = builder->nodes;
	uint32_t n = builder->n_nodes;
	g_autofree struct sort_key *keys = g_new(struct sort_key, n);
	uint32_t *moved = g_new0(uint32_t, n + 1);
	/* First the number of nodes below each; once it is placed, the end of the room left there.
	 */
	g_autofree uint32_t *room = g_new0(uint32_t, n + 1);

	for (uint32_t node = n; node; node--) {
		room[rows[node].parent] += room[node] + 1;
		keys[node - 1] = (struct sort_key){ .minor = room[node], .index = node };
	}
	sort_keys(keys, n);
	message->n_node_parent = message->n_node_location = n;
	NEW(builder, message->node_parent, n);
	NEW(builder, message->node_location, n);
	/* The largest first, so that a parent is placed before its children. */
	for (uint32_t i = n; i--;) {
		uint32_t node = keys[i].index, parent = rows[node].parent;
		uint32_t place = room[parent] - room[node];

		room[node] = room[parent];
		room[parent] = place - 1;
		moved[node] = place;
		message->node_parent[place - 1] = parent ? place - moved[parent] : 0;
		message->node_location[place - 1] = locations[rows[node].location];
	}
	return moved;
}

static void lay_samples(TallyBuilder *builder, Tally__Reading *reading, const struct sort_key *keys,
			size_t n)
{
	reading->n_sample_node = reading->n_sample_label_set = reading->n_sample_cpu = n;
	reading->n_sample_ending = reading->n_sample_count = n;
	NEW(builder, reading->sample_node, n);
	NEW(builder, reading->sample_label_set, n);
	NEW(builder, reading->sample_cpu, n);
	NEW(builder, reading->sample_ending, n);
	NEW(builder, reading->sample_count, n);
	NEW(builder, reading->sample_weight, n);
	for (size_t i = 0; i < n; i++) {
		const struct sample_row *row = tally_intern_row(&builder->samples, keys[i].index);

		reading->sample_node[i] = keys[i].minor - (i ? keys[i - 1].minor : 0);
		reading->sample_label_set[i] = row->label_set;
		reading->sample_cpu[i] = row->cpu + 1;
		reading->sample_ending[i] = row->ending;
		reading->sample_count[i] = row->count;
		reading->sample_weight[i] = row->weight;
		if (row->weight != (u128)row->count * reading->period_max)
			reading->n_sample_weight = n;
	}
}

static void lay_spreads(TallyBuilder *builder, Tally__Reading *reading, const struct sort_key *keys,
			size_t n)
{
	size_t n_sets = MAX(builder->label_sets.n_rows, 1);
	g_autofree double *spreads = g_new0(double, n_sets);

	for (size_t i = 0; i < n; i++) {
		const struct sample_row *row = tally_intern_row(&builder->samples, keys[i].index);

		spreads[row->label_set] += row->spread;
	}
	NEW(builder, reading->spread_label_set, MIN(n, n_sets));
	NEW(builder, reading->spread_squares, MIN(n, n_sets));
	for (uint32_t set = 0; set < n_sets; set++) {
		if (spreads[set] > 0) {
			reading->spread_label_set[reading->n_spread_label_set++] = set;
			reading->spread_squares[reading->n_spread_squares++] =
				(float)MIN(spreads[set], FLT_MAX);
		}
	}
}

static void lay_estimated(TallyBuilder *builder, Tally__Reading *reading, unsigned index)
{
	const struct estimated_row *rows = (const struct estimated_row *)builder->estimated.rows;
	size_t n = 0;

	for (size_t i = 0; i < builder->estimated.n_rows; i++)
		n += rows[i].reading == index;
	NEW(builder, reading->estimated_label_set, n);
	NEW(builder, reading->estimated_weight, n);
	for (size_t i = 0; i < builder->estimated.n_rows; i++) {
		if (rows[i].reading != index)
			continue;
		reading->estimated_label_set[reading->n_estimated_label_set++] = rows[i].label_set;
		reading->estimated_weight[reading->n_estimated_weight++] = rows[i].weight;
	}
}

static void lay_gaps(TallyBuilder *builder, Tally__Reading *reading, unsigned index)
{
	const struct gap_row *rows = (const struct gap_row *)builder->gaps.rows;
	size_t n = 0;

	for (size_t i = 0; i < builder->gaps.n_rows; i++)
		n += rows[i].reading == index;
	NEW(builder, reading->gap_label_set, n);
	NEW(builder, reading->gap_cause, n);
	NEW(builder, reading->gap_count, n);
	for (size_t i = 0; i < builder->gaps.n_rows; i++) {
		if (rows[i].reading != index)
			continue;
		reading->gap_label_set[reading->n_gap_label_set++] = rows[i].label_set;
		reading->gap_cause[reading->n_gap_cause++] = rows[i].cause;
		reading->gap_count[reading->n_gap_count++] = rows[i].count;
	}
}

static void lay_counts(TallyBuilder *builder, unsigned index)
{
	Tally__Reading *reading = tally_builder_reading(builder, index);
	const struct count_row *rows = (const struct count_row *)builder->counts->data;
	size_t n = 0;

	for (size_t i = 0; i < builder->counts->len; i++)
		n += rows[i].reading == index;
	if (!n)
		return;
	NEW(builder, reading->counter_label_set, n);
	NEW(builder, reading->counter_count, n);
	NEW(builder, reading->counter_enabled_ns, n);
	NEW(builder, reading->counter_running_ns, n);
	NEW(builder, reading->counter_estimate, n);
	NEW(builder, reading->counter_unscheduled_ns, n);
	NEW(builder, reading->counter_sampled_ns, n);
	for (size_t i = 0; i < builder->counts->len; i++) {
		const struct tally_count *count = &rows[i].count;

		if (rows[i].reading != index)
			continue;

		size_t row = reading->n_counter_label_set++;

		reading->counter_label_set[row] = count->label_set;
		SET_OPTIONAL(reading, counter_count, row, n, count->count);
		SET_OPTIONAL(reading, counter_enabled_ns, row, n, count->enabled_ns);
		SET_OPTIONAL(reading, counter_running_ns, row, n, count->running_ns);
		SET_OPTIONAL(reading, counter_estimate, row, n, count->estimate);
		SET_OPTIONAL(reading, counter_unscheduled_ns, row, n, count->unscheduled_ns);
		SET_OPTIONAL(reading, counter_sampled_ns, row, n, count->sampled_ns);
	}
}

static void lay_readings(TallyBuilder *builder, const uint32_t *nodes)
{
	size_t n = builder->samples.n_rows;
	g_autofree struct sort_key *keys = g_new(struct sort_key, n + 1);

	for (uint32_t i = 0; i < n; i++) {
		const struct sample_row *row = tally_intern_row(&builder->samples, i);

		keys[i] = (struct sort_key){ row->reading, nodes[row->node], i };
	}
	sort_keys(keys, n);
	for (size_t first = 0, end = 0; first < n; first = end) {
		Tally__Reading *reading = tally_builder_reading(builder, keys[first].major);

		while (end < n && keys[end].major == keys[first].major)
			end++;
		lay_samples(builder, reading, keys + first, end - first);
		lay_spreads(builder, reading, keys + first, end - first);
		lay_estimated(builder, reading, keys[first].major);
		lay_gaps(builder, reading, keys[first].major);
	}
	for (unsigned i = 0; i < builder->readings->len; i++)
		lay_counts(builder, i);
	builder->message.n_readings = builder->readings->len;
	builder->message.readings = (Tally__Reading **)builder->readings->pdata;
}

Tally__Batch *tally_builder_finish(TallyBuilder *builder)
{
	struct tally_intern strings;

	if (builder->message.version)
		return &builder->message;
	tally_intern_init(&strings, sizeof(const char *), sizeof(const char *));
	string_index(&strings, NULL);
	lay_files(builder);
	lay_label_sets(builder, &strings);

	g_autofree uint32_t *functions = lay_functions(builder, &strings);
	g_autofree uint32_t *locations = lay_locations(builder, functions);
	g_autofree uint32_t *nodes = lay_nodes(builder, locations);

	lay_readings(builder, nodes);
	lay_strings(builder, &strings);
	tally_intern_clear(&strings);
	builder_drop_tables(builder);
	builder->message.version = TALLY_WIRE_VERSION;
	return &builder->message;
}
