/*
 * A profile in pprof's format: one column of its values, with inlined functions as frames. Its
 * samples are most of it, and take several times their size once decoded, so they are decoded apart
 * from its tables and a slice at a time.
 */
#include "pprof.pb-c.h"
#include "proto/profile/import.h"
#include "proto/profile/other_formats.h"
#include "proto/profile/pprof_columns.h"
#include "proto/profile/pprof_pruner.h"
#include "tally/base/arena.h"
#include "tally/base/cursor.h"

#define MAX_DECODED_BYTES (384 * MIB)
#define MAX_EXPANSION 40
#define MAX_COLUMNS 32 /* where each is read */
#define SLICE_BYTES MIB
#define SAMPLE_TAG (2 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
#define MAX_DURATION_NS (NS_PER_S * 3600 * 12)
/* A location of many lines that many samples share could cost far more than the file's size. */
#define MAX_FRAMES TALLY_MAX_IMPORT_BYTES
#define MAX_TEXT_BYTES (4 * GIB)     /* of names and labels, at each use */
#define MAX_ADDRESS_BYTES (64 * MIB) /* of the names that are made up for locations with none */

#define refuse(error, ...) tally_fail(error, TALLY_ERROR_INVALID, __VA_ARGS__)

typedef struct Reader {
	struct importer *importer;
	const Pprof__Profile *profile;
	GHashTable *mappings, *locations, *functions; /* by id */
	GHashTable *addresses; /* the names of locations that have no function's */
	struct pprof_columns columns;
	PprofPruner *pruner; /* or NULL */
	GHashTable *labels;  /* from a label's name in the file to its place in the importer's */
	GHashTable *seen_labels;
	size_t n_frames, text_bytes, address_bytes;
	bool is_own; /* Tally wrote it */
	struct imported_stack stack;
} Reader;

static void reader_free(Reader *reader)
{
	g_hash_table_unref(reader->mappings);
	g_hash_table_unref(reader->locations);
	g_hash_table_unref(reader->functions);
	g_hash_table_unref(reader->addresses);
	g_hash_table_unref(reader->labels);
	g_hash_table_unref(reader->seen_labels);
	pprof_pruner_free(reader->pruner);
	g_free(reader);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, reader_free)

static guint id_hash(const void *id)
{
	return *(const uint64_t *)id * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static GHashTable *index_by_id(void *const *rows, size_t n_rows, size_t id_offset)
{
	GHashTable *index = g_hash_table_new(id_hash, g_int64_equal);

	for (size_t i = 0; i < n_rows; i++)
		g_hash_table_insert(index, (char *)rows[i] + id_offset, rows[i]);
	return index;
}

#define INDEX(profile, table, type)                                                                \
	index_by_id((void *const *)(profile)->table, (profile)->n_##table, offsetof(type, id))

static const char *string_at(const Reader *reader, uint64_t index)
{
	return pprof_string(reader->profile, index);
}

static void declare_label(Reader *reader, const char *name)
{
	g_autofree char *spelled = tally_import_label_name(name);
	int place = import_declare_label(reader->importer, spelled);

	if (place >= 0)
		g_hash_table_insert(reader->labels, (char *)name, GSIZE_TO_POINTER(place + 1));
}

/* Only labels of text: those of numbers are measurements, such as the size of an allocation. */
static bool declare_labels(Reader *reader, const Pprof__Sample *sample, GError **error)
{
	for (size_t i = 0; i < sample->n_labels; i++) {
		const char *name = string_at(reader, sample->labels[i]->name);

		if (sample->labels[i]->text && g_hash_table_add(reader->seen_labels, (char *)name))
			declare_label(reader, name);
	}
	return true;
}

static const char *address_name(Reader *reader, const Pprof__Location *location,
				const struct tally_mapping *mapping)
{
	char *name = g_hash_table_lookup(reader->addresses, location);

	if (name)
		return name;
	name = import_address_name(mapping, location->address);
	reader->address_bytes += strlen(name);
	g_hash_table_insert(reader->addresses, (void *)location, name);
	return name;
}

static bool check_size(const Reader *reader, GError **error)
{
	return (reader->n_frames <= MAX_FRAMES && reader->text_bytes <= MAX_TEXT_BYTES &&
		reader->address_bytes <= MAX_ADDRESS_BYTES) ||
	       tally_fail(
		       error, TALLY_ERROR_TOO_LARGE,
		       "the profile's stacks and labels are too large once they are spelled out\n"
		       "  import it in parts, under one capture");
}

static bool push_frame(Reader *reader, const char *name, struct imported_frame frame,
		       GError **error)
{
	frame.name = (struct frame_text){ name, strlen(name) };
	reader->text_bytes += frame.name.length;
	reader->n_frames++;
	import_push(&reader->stack, frame);
	return check_size(reader, error);
}

static struct tally_mapping mapping_of(const Reader *reader, const Pprof__Location *location)
{
	const Pprof__Mapping *mapping = g_hash_table_lookup(reader->mappings, &location->mapping);

	if (!mapping)
		return (struct tally_mapping){ 0 };
	return (struct tally_mapping){ mapping->start,
				       mapping->limit ? mapping->limit - mapping->start : 0,
				       mapping->offset, string_at(reader, mapping->file),
				       string_at(reader, mapping->build_id) };
}

static bool push_address(Reader *reader, const Pprof__Location *location, GError **error)
{
	struct tally_mapping mapping = mapping_of(reader, location);
	struct imported_frame frame = { .address = location->address, .mapping = mapping };

	if (import_frame_of_address(&mapping, location->address, &frame))
		return push_frame(reader, frame.name.text, frame, error);
	return push_frame(reader, address_name(reader, location, &mapping), frame, error);
}

static bool push_location(Reader *reader, uint64_t id, GError **error)
{
	const Pprof__Location *location = g_hash_table_lookup(reader->locations, &id);

	if (!location)
		return refuse(error, "it refers to no location");
	if (!location->n_lines)
		return push_address(reader, location, error);

	struct tally_mapping mapping = mapping_of(reader, location);
	const char *path = mapping.path ?: "";
	struct frame_text file = { path, strnlen(path, TALLY_MAX_STRING_BYTES) };

	for (size_t i = 0; i < location->n_lines; i++) {
		uint64_t *function_id = &location->lines[i]->function;
		const Pprof__Function *function =
			g_hash_table_lookup(reader->functions, function_id);
		const char *name =
			function ? string_at(reader, function->name ?: function->symbol) : "";

		if (!function && *function_id)
			return refuse(error, "a location of it refers to no function");

		struct imported_frame frame = {
			.path = file,
			.source_file = function ? string_at(reader, function->source_file) : NULL,
			.start_line = function ? import_line_number(function->start_line) : 0,
			.line = import_line_number(location->lines[i]->line),
			.inlined = i + 1 < location->n_lines,
			.address = location->address,
			.mapping = mapping,
		};

		if (!(*name ? push_frame(reader, name, frame, error)
			    : push_address(reader, location, error)))
			return false;
	}
	return true;
}

static bool read_sample(Reader *reader, const Pprof__Sample *sample, GError **error)
{
	struct imported_stack *stack = &reader->stack;

	if (sample->n_values != reader->profile->n_columns)
		return refuse(error, "it has %zu values for %zu sample types", sample->n_values,
			      reader->profile->n_columns);
	if (sample->values[reader->columns.weight] < 0 ||
	    sample->values[reader->columns.samples] < 0)
		return refuse(error, "its value is negative\n"
				     "  import the two sides of a difference, and use /v1/diff");
	if (__builtin_mul_overflow(sample->values[reader->columns.weight], reader->columns.scale,
				   &stack->weight))
		return refuse(error, "its value passes 64 bits as %s",
			      reader->importer->import->unit);
	stack->samples = sample->values[reader->columns.samples];
	memset(stack->labels, 0, sizeof(stack->labels));
	for (size_t i = 0; i < sample->n_labels; i++) {
		const Pprof__Label *label = sample->labels[i];
		size_t place = GPOINTER_TO_SIZE(
			g_hash_table_lookup(reader->labels, string_at(reader, label->name)));

		if (!place || !label->text)
			continue;
		stack->labels[place - 1] = string_at(reader, label->text);
		reader->text_bytes += strlen(stack->labels[place - 1]);
	}
	for (size_t i = 0; i < sample->n_locations; i++)
		if (!push_location(reader, sample->locations[i], error))
			return false;
	if (reader->is_own)
		import_drop_process_frame(stack);
	if (reader->pruner && !pprof_prune(reader->pruner, stack, error))
		return false;
	return check_size(reader, error) && import_add(reader->importer, stack, error);
}

static bool refuse_file(GError **error)
{
	return refuse(error, "this is not a pprof profile\n"
			     "  send the file with curl --data-binary @FILE");
}

/* Appends the file's next samples, or else its other fields, until `out` has `enough` bytes. */
static void take_fields(struct cursor *file, bool samples, size_t enough, GByteArray *out)
{
	while (file->left && !file->failed && out->len < enough) {
		struct cursor field = *file;
		uint64_t tag = cursor_varint(file), type = tag % 8;

		if (type == PROTOBUF_C_WIRE_TYPE_VARINT)
			cursor_varint(file);
		else if (type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
			cursor_take(file, cursor_varint(file));
		else
			cursor_take(file, type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4);
		if (!file->failed && (tag == SAMPLE_TAG) == samples)
			g_byte_array_append(out, field.at, field.left - file->left);
	}
}

/* Decodes what take_fields() gives into a new arena, which the caller frees in any case. */
static const Pprof__Profile *decode(struct cursor *file, bool samples, TallyArena **arena,
				    GError **error)
{
	g_autoptr(GByteArray) fields = g_byte_array_new();
	const Pprof__Profile *profile;

	take_fields(file, samples, samples ? SLICE_BYTES : SIZE_MAX, fields);
	*arena = tally_arena_new(MIN(MAX_EXPANSION * (size_t)fields->len + MIB, MAX_DECODED_BYTES));
	profile = pprof__profile__unpack(tally_arena_allocator(*arena), fields->len, fields->data);
	if (tally_arena_exhausted(*arena))
		tally_error_set(error, TALLY_ERROR_TOO_LARGE,
				"the profile takes too much memory to decode");
	else if (file->failed || !profile)
		refuse_file(error);
	else
		return profile;
	return NULL;
}

static bool each_sample(Reader *reader, struct cursor file,
			bool (*visit)(Reader *, const Pprof__Sample *, GError **), GError **error)
{
	for (size_t number = 1; file.left;) {
		g_autoptr(TallyArena) arena = NULL;
		const Pprof__Profile *slice = decode(&file, true, &arena, error);

		if (!slice)
			return false;
		for (size_t i = 0; i < slice->n_samples; i++, number++) {
			if (!visit(reader, slice->samples[i], error)) {
				g_prefix_error(error, "sample %zu: ", number);
				return false;
			}
		}
	}
	return true;
}

static bool has_audit(const Pprof__Profile *profile)
{
	for (size_t i = 0; i < profile->n_comments; i++)
		if (g_str_has_prefix(pprof_string(profile, profile->comments[i]), "verdict: "))
			return true;
	return false;
}

static bool read_profile(struct importer *importer, const Pprof__Profile *profile,
			 struct cursor file, GError **error)
{
	g_autoptr(Reader) reader = g_new0(Reader, 1);

	reader->importer = importer;
	reader->labels = g_hash_table_new(NULL, NULL);
	reader->seen_labels = g_hash_table_new(NULL, NULL);
	reader->profile = profile;
	reader->is_own = has_audit(profile);
	reader->mappings = INDEX(profile, mappings, Pprof__Mapping);
	reader->locations = INDEX(profile, locations, Pprof__Location);
	reader->functions = INDEX(profile, functions, Pprof__Function);
	reader->addresses = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	if (!pprof_choose_columns(profile, importer, &reader->columns, error) ||
	    (*string_at(reader, profile->drop_frames) &&
	     !(reader->pruner = pprof_pruner_new(string_at(reader, profile->drop_frames),
						 string_at(reader, profile->keep_frames), error))))
		return false;
	importer->import->duration_ns = CLAMP(profile->duration_ns, 0, MAX_DURATION_NS);
	return each_sample(reader, file, declare_labels, error) &&
	       each_sample(reader, file, read_sample, error);
}

/* All but its samples. The caller frees the arena in any case. */
static const Pprof__Profile *decode_tables(struct cursor file, TallyArena **arena, GError **error)
{
	const Pprof__Profile *profile = decode(&file, false, arena, error);

	if (!profile)
		return NULL;
	if (!profile->n_columns || !profile->n_strings || profile->strings[0].len) {
		refuse_file(error);
		return NULL;
	}
	/* Cut once, so that no later use of a string costs more than the limit. */
	for (size_t i = 0; i < profile->n_strings; i++)
		if (profile->strings[i].len > TALLY_MAX_STRING_BYTES)
			profile->strings[i].data[TALLY_MAX_STRING_BYTES] = '\0';
	return profile;
}

bool read_pprof(struct importer *importer, const char *data, size_t size, GError **error)
{
	g_autoptr(TallyArena) arena = NULL;
	const Pprof__Profile *profile = decode_tables(cursor_over(data, size), &arena, error);

	return profile && read_profile(importer, profile, cursor_over(data, size), error);
}

bool tally_pprof_read_header(TallyPprofHeader *header, GBytes *file, GError **error)
{
	size_t size;
	const char *data = g_bytes_get_data(file, &size) ?: "";
	g_autoptr(TallyArena) arena = NULL;
	const Pprof__Profile *profile;

	if (!other_formats_check(data, size, error) ||
	    !(profile = decode_tables(cursor_over(data, size), &arena, error)))
		return false;
	if (profile->n_columns > MAX_COLUMNS)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the profile has more than %d sample types", MAX_COLUMNS);
	*header = (TallyPprofHeader){
		g_new0(char *, profile->n_columns + 1),
		g_strdup(profile->period > 0 && profile->period_type
				 ? pprof_string(profile, profile->period_type->name)
				 : ""),
		MAX(profile->start_unix_ns, 0), MAX(profile->duration_ns, 0)
	};
	for (size_t i = 0; i < profile->n_columns; i++)
		header->columns[i] = g_strdup(pprof_string(profile, profile->columns[i]->name));
	return true;
}

void tally_pprof_header_clear(TallyPprofHeader *header)
{
	g_strfreev(header->columns);
	g_free(header->period_type);
}
