/* The samples of OpenTelemetry's profiles. */
#include "proto/profile/import.h"
#include "tally/profile/otlp.h"

#define WORK_PER_CHECK MIB

#define refuse(error, cause) tally_fail(error, TALLY_ERROR_INVALID, cause "\n  " TALLY_OTLP_VERSION)

struct reader {
	struct importer *importer;
	const Otlp__Dictionary *dictionary;
	GHashTable *places;		      /* from a key to its label's place, plus one */
	GHashTable *addresses;		      /* the names of locations that have no function's */
	const char *labels[TALLY_MAX_LABELS]; /* of the profile in hand */
	uint64_t unit_scale;		      /* from their unit to the import's */
	uint64_t scale;			      /* from its values to the import's unit */
	int64_t period; /* in its values, if that is known and they are not counts */
	bool is_own;	/* Tally wrote it */
	struct imported_stack stack;
};

/* By the values of TALLY_OTLP_FRAME_TYPE. Any other frame is native, or just a name. */
static const struct {
	const char *type;
	Tally__FileKind kind;
} kinds[] = {
	{ "kernel", TALLY_FILE(KERNEL) }, { "cpython", TALLY_FILE(PYTHON) },
	{ "ruby", TALLY_FILE(RUBY) },	  { "php", TALLY_FILE(PHP) },
	{ "phpjit", TALLY_FILE(PHP) },	  { "jvm", TALLY_FILE(JAVA) },
	{ "v8js", TALLY_FILE(JS) },
};

static const char *string_at(const struct reader *reader, int32_t index)
{
	return tally_otlp_string(reader->dictionary, index);
}

static const char *attribute_text(struct reader *reader, const int32_t *indexes, size_t n_indexes,
				  const char *key)
{
	reader->stack.work += n_indexes * strlen(key);
	for (size_t i = 0; i < n_indexes; i++) {
		const Otlp__Attribute *attribute = reader->dictionary->attribute_table[indexes[i]];

		if (g_str_equal(string_at(reader, attribute->key_strindex), key))
			return tally_otlp_text(reader->dictionary, attribute->value);
	}
	return "";
}

static Tally__FileKind kind_of(struct reader *reader, const Otlp__Location *location)
{
	const char *type = attribute_text(reader, location->attribute_indices,
					  location->n_attribute_indices, TALLY_OTLP_FRAME_TYPE);

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (g_str_equal(type, kinds[i].type))
			return kinds[i].kind;
	return TALLY_FILE(NONE);
}

static struct tally_mapping mapping_of(struct reader *reader, const Otlp__Location *location)
{
	if (!location->mapping_index)
		return (struct tally_mapping){ 0 };

	const Otlp__Mapping *row = reader->dictionary->mapping_table[location->mapping_index];

	return (struct tally_mapping){
		row->memory_start, row->memory_limit ? row->memory_limit - row->memory_start : 0,
		row->file_offset, string_at(reader, row->filename_strindex),
		attribute_text(reader, row->attribute_indices, row->n_attribute_indices,
			       TALLY_OTLP_BUILD_ID)
	};
}

/* `frame` has its address and its mapping. */
static void push_address(struct reader *reader, const Otlp__Location *location,
			 struct imported_frame frame)
{
	struct tally_mapping mapping = frame.mapping;
	char *name;

	if (frame.kind || !import_frame_of_address(&mapping, frame.address, &frame)) {
		name = g_hash_table_lookup(reader->addresses, location);
		if (!name) {
			name = import_address_name(&mapping, frame.address);
			g_hash_table_insert(reader->addresses, (void *)location, name);
		}
		frame.name = (struct frame_text){ name, strlen(name) };
	}
	import_push(&reader->stack, frame);
}

static void push_location(struct reader *reader, const Otlp__Location *location)
{
	static const Otlp__Function none = OTLP__FUNCTION__INIT;
	const struct imported_frame bare = { .kind = kind_of(reader, location),
					     .address = location->address,
					     .mapping = mapping_of(reader, location) };
	const char *path = bare.mapping.path ?: "";

	if (!location->n_lines)
		push_address(reader, location, bare);
	for (size_t i = 0; i < location->n_lines; i++) {
		int32_t index = location->lines[i]->function_index;
		const Otlp__Function *function =
			index ? reader->dictionary->function_table[index] : &none;
		const char *name = string_at(reader, function->name_strindex
							     ?: function->system_name_strindex);
		struct imported_frame frame = bare;

		if (!*name) {
			push_address(reader, location, bare);
			continue;
		}
		frame.name = (struct frame_text){ name, strlen(name) };
		frame.path = (struct frame_text){ path, strlen(path) };
		frame.source_file = string_at(reader, function->filename_strindex);
		frame.start_line = import_line_number(function->start_line);
		frame.line = import_line_number(location->lines[i]->line);
		frame.inlined = i + 1 < location->n_lines;
		reader->stack.work += frame.path.length;
		import_push(&reader->stack, frame);
	}
}

static bool push_stack(struct reader *reader, int32_t index, GError **error)
{
	const Otlp__Dictionary *dictionary = reader->dictionary;
	struct imported_stack *stack = &reader->stack;

	if (index < 0 || (index && (size_t)index >= dictionary->n_stack_table))
		return refuse(error, "it refers to no stack");
	for (size_t i = 0; index && i < dictionary->stack_table[index]->n_location_indices; i++) {
		push_location(reader, dictionary->location_table[dictionary->stack_table[index]
									 ->location_indices[i]]);
		if (stack->work < WORK_PER_CHECK)
			continue;
		if (!import_spend(reader->importer, stack->work, error))
			return false;
		stack->work = 0;
	}
	if (reader->is_own)
		import_drop_process_frame(stack);
	return true;
}

/* -1 if it has none. */
static int place_of(struct reader *reader, const char *key)
{
	void *known;

	if (!g_hash_table_lookup_extended(reader->places, key, NULL, &known)) {
		g_autofree char *name = tally_import_label_name(tally_otlp_label(key));

		known = GINT_TO_POINTER(import_declare_label(reader->importer, name) + 1);
		g_hash_table_insert(reader->places, (char *)key, known);
	}
	return GPOINTER_TO_INT(known) - 1;
}

/* Only those of text: numbers are such as a thread's id. With no `labels` it only declares them. */
static bool read_labels(struct reader *reader, const int32_t *indexes, size_t n_indexes,
			const char **labels, GError **error)
{
	const Otlp__Dictionary *dictionary = reader->dictionary;

	for (size_t i = 0; i < n_indexes; i++) {
		if (indexes[i] < 0 || (size_t)indexes[i] >= dictionary->n_attribute_table)
			return refuse(error, "a sample or a profile refers to no attribute");

		const Otlp__Attribute *attribute = dictionary->attribute_table[indexes[i]];
		const char *text = tally_otlp_text(dictionary, attribute->value);
		int place =
			*text ? place_of(reader, string_at(reader, attribute->key_strindex)) : -1;

		if (place >= 0 && labels)
			labels[place] = text;
	}
	return true;
}

static bool read_values(struct reader *reader, const Otlp__Sample *sample, GError **error)
{
	struct imported_stack *stack = &reader->stack;
	u128 sum = sample->n_values ? 0 : sample->n_timestamps_unix_nano;

	if (!sample->n_values && !sample->n_timestamps_unix_nano)
		return refuse(error, "it has neither values nor timestamps, as those of "
				     "opentelemetry-proto 1.8 and 1.9 seem to");
	for (size_t i = 0; i < sample->n_values; i++) {
		if (sample->values[i] < 0)
			return refuse(error, "its value is negative");
		sum += sample->values[i];
	}
	if (sum > UINT64_MAX ||
	    __builtin_mul_overflow((uint64_t)sum, reader->scale, &stack->weight))
		return refuse(error, "its value passes 64 bits");
	stack->samples = reader->period ? MAX(sum / reader->period, sum > 0) : sum;
	if (sample->n_values == sample->n_timestamps_unix_nano && sum > sample->n_values &&
	    reader->scale == 1)
		stack->samples = sample->n_values;
	return true;
}

static bool read_sample(struct reader *reader, const Otlp__Sample *sample, GError **error)
{
	struct imported_stack *stack = &reader->stack;

	memcpy(stack->labels, reader->labels, sizeof(stack->labels));
	return read_values(reader, sample, error) &&
	       read_labels(reader, sample->attribute_indices, sample->n_attribute_indices,
			   stack->labels, error) &&
	       push_stack(reader, sample->stack_index, error) &&
	       import_add(reader->importer, stack, error);
}

static bool read_measure(struct reader *reader, const Otlp__Profile *profile, GError **error)
{
	const Otlp__ValueType *measure = tally_otlp_measure(reader->dictionary, profile);
	const Otlp__ValueType *period = profile->period_type;
	TallyImport *import = reader->importer->import;

	/* All the profiles of a group have one unit, though not one period. */
	if (!import->unit)
		reader->unit_scale =
			import_set_unit(import, string_at(reader, measure->unit_strindex));
	reader->scale = reader->unit_scale;
	reader->period = 0;
	if (measure == period)
		return !__builtin_mul_overflow(reader->scale, profile->period, &reader->scale) ||
		       refuse(error, "a profile's period passes 64 bits");
	if (period && period->unit_strindex == measure->unit_strindex)
		reader->period = MAX(profile->period, 0);
	return true;
}

static bool read_part_labels(struct reader *reader, const struct tally_otlp_part *part,
			     GError **error)
{
	memset(reader->labels, 0, sizeof(reader->labels));
	for (size_t i = 0; i < part->n_labels; i++) {
		int place = place_of(reader, part->labels[i].name);

		if (place >= 0)
			reader->labels[place] = part->labels[i].value;
	}
	return read_labels(reader, part->profile->attribute_indices,
			   part->profile->n_attribute_indices, reader->labels, error);
}

/* A batch declares all its labels before its first sample. Those of resources get places first. */
static bool declare_labels(struct reader *reader, const struct tally_otlp_group *group,
			   GError **error)
{
	for (size_t i = 0; i < group->n_parts; i++)
		if (!read_part_labels(reader, &group->parts[i], error))
			return false;
	for (size_t i = 0; i < group->n_parts; i++) {
		const Otlp__Profile *profile = group->parts[i].profile;

		for (size_t s = 0; s < profile->n_samples; s++)
			if (!read_labels(reader, profile->samples[s]->attribute_indices,
					 profile->samples[s]->n_attribute_indices, NULL, error))
				return false;
	}
	return true;
}

static bool read_part(struct reader *reader, const struct tally_otlp_part *part, GError **error)
{
	reader->is_own = part->is_own;
	if (!read_measure(reader, part->profile, error) || !read_part_labels(reader, part, error))
		return false;
	for (size_t i = 0; i < part->profile->n_samples; i++) {
		if (!read_sample(reader, part->profile->samples[i], error)) {
			g_prefix_error(error, "sample %zu: ", i + 1);
			return false;
		}
	}
	return true;
}

static bool read_group(struct importer *importer, void *input, GError **error)
{
	const struct tally_otlp_group *group = input;
	g_autofree struct reader *reader = g_new0(struct reader, 1);
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) addresses = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	reader->importer = importer;
	reader->dictionary = group->dictionary;
	reader->places = places;
	reader->addresses = addresses;
	if (!declare_labels(reader, group, error))
		return false;
	for (size_t i = 0; i < group->n_parts; i++)
		if (!read_part(reader, &group->parts[i], error))
			return false;
	return true;
}

TallyImport *tally_otlp_import(const struct tally_import_options *options,
			       struct tally_otlp_group *group, GError **error)
{
	return import_run(options, read_group, group, error);
}
