/* A profile in pprof's format: one column of its values, with inlined functions as frames. */
#include "pprof.pb-c.h"
#include "proto/profile/import.h"
#include "tally/audit/counter.h"
#include "tally/base/arena.h"

#define MAX_DECODED_BYTES (384 * MIB)
#define MAX_EXPANSION 40
#define MAX_DURATION_NS (NS_PER_S * 3600 * 12)
/* A location of many lines that many samples share could cost far more than the file's size. */
#define MAX_FRAMES 100000000
#define MAX_NAME_BYTES (4 * GIB)

#define refuse(error, ...) tally_fail(error, TALLY_ERROR_INVALID, __VA_ARGS__)

typedef struct Reader {
	TallyImport *import;
	const Pprof__Profile *profile;
	GHashTable *mappings, *locations, *functions; /* by id */
	GHashTable *addresses; /* the names of locations that have no function's */
	size_t weight_column, samples_column;
	uint64_t unit;
	size_t n_frames, name_bytes;
	struct imported_stack stack;
} Reader;

static void reader_free(Reader *reader)
{
	g_hash_table_unref(reader->mappings);
	g_hash_table_unref(reader->locations);
	g_hash_table_unref(reader->functions);
	g_hash_table_unref(reader->addresses);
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

/* A string that the table lacks reads as empty. */
static const char *string_at(const Reader *reader, uint64_t index)
{
	return index < reader->profile->n_strings ? tally_str(reader->profile->strings[index]) : "";
}

static size_t find_column(const Reader *reader, const char *name, size_t otherwise)
{
	for (size_t i = 0; name && *name && i < reader->profile->n_columns; i++)
		if (g_str_equal(string_at(reader, reader->profile->columns[i]->name), name))
			return i;
	return otherwise;
}

static uint64_t nanoseconds_in(const char *unit)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = { { "microseconds", NS_PER_US },
		      { "milliseconds", NS_PER_MS },
		      { "seconds", NS_PER_S } };

	for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
		if (g_str_equal(unit, units[i].name))
			return units[i].ns;
	return 1;
}

static void choose_columns(Reader *reader)
{
	static const char *const of_cpu[] = { "cpu", "samples", "", NULL };
	const Pprof__Profile *profile = reader->profile;
	TallyImport *import = reader->import;
	size_t usual = find_column(reader, string_at(reader, profile->default_column),
				   profile->n_columns - 1);
	const Pprof__Column *column;

	/* Where the file prefers its sample counts, its weights are still the ones to keep. */
	if (usual == find_column(reader, "samples", SIZE_MAX))
		usual = profile->n_columns - 1;
	reader->weight_column = find_column(reader, import->event, usual);
	reader->samples_column = find_column(reader, "samples", reader->weight_column);
	column = profile->columns[reader->weight_column];
	if (!import->event)
		import->event = g_strdup(g_strv_contains(of_cpu, string_at(reader, column->name))
						 ? IMPORT_USUAL_EVENT
						 : string_at(reader, column->name));
	reader->unit = tally_event_is_clock(import->event)
			       ? nanoseconds_in(string_at(reader, column->unit))
			       : 1;
}

/* The offset is into the file, which is no ELF address, so the frame gets no build ID. */
static const char *address_name(Reader *reader, const Pprof__Location *location)
{
	const Pprof__Mapping *mapping = g_hash_table_lookup(reader->mappings, &location->mapping);
	const char *path = mapping ? string_at(reader, mapping->file) : "";
	char *name = g_hash_table_lookup(reader->addresses, location);
	const char *file;

	if (name)
		return name;
	file = strrchr(path, '/');
	file = file ? file + 1 : path;
	if (mapping && *file)
		name = g_strdup_printf("%.*s+0x%" G_GINT64_MODIFIER "x", TALLY_MAX_LABEL_BYTES,
				       file, location->address - mapping->start + mapping->offset);
	else
		name = g_strdup_printf("0x%" G_GINT64_MODIFIER "x", location->address);
	g_hash_table_insert(reader->addresses, (void *)location, name);
	return name;
}

static bool push_name(Reader *reader, const char *name, GError **error)
{
	size_t length = strlen(name);

	reader->name_bytes += length;
	if (++reader->n_frames > MAX_FRAMES || reader->name_bytes > MAX_NAME_BYTES)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the profile's stacks are too large once they are spelled out");
	return import_push(&reader->stack, name, length, error);
}

static bool push_location(Reader *reader, uint64_t id, GError **error)
{
	const Pprof__Location *location = g_hash_table_lookup(reader->locations, &id);

	if (!location)
		return refuse(error, "it refers to no location");
	if (!location->n_lines)
		return push_name(reader, address_name(reader, location), error);
	for (size_t i = 0; i < location->n_lines; i++) {
		uint64_t *function_id = &location->lines[i]->function;
		const Pprof__Function *function =
			g_hash_table_lookup(reader->functions, function_id);
		const char *name =
			function ? string_at(reader, function->name ?: function->symbol) : "";

		if (!function && *function_id)
			return refuse(error, "a location of it refers to no function");
		if (!push_name(reader, *name ? name : address_name(reader, location), error))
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
	if (sample->values[reader->weight_column] < 0 || sample->values[reader->samples_column] < 0)
		return refuse(error, "its value is negative\n"
				     "  import the two sides of a difference, and use /v1/diff");
	if (__builtin_mul_overflow(sample->values[reader->weight_column], reader->unit,
				   &stack->weight))
		return refuse(error, "its value passes 64 bits as nanoseconds");
	stack->samples = sample->values[reader->samples_column];
	stack->depth = 0;
	stack->comm = NULL;
	for (size_t i = 0; i < sample->n_labels; i++)
		if (g_str_equal(string_at(reader, sample->labels[i]->name), "comm"))
			stack->comm = string_at(reader, sample->labels[i]->text);
	for (size_t i = 0; i < sample->n_locations; i++)
		if (!push_location(reader, sample->locations[i], error))
			return false;
	return import_add(reader->import, stack, error);
}

static bool read_profile(TallyImport *import, const Pprof__Profile *profile, GError **error)
{
	g_autoptr(Reader) reader = g_new0(Reader, 1);

	reader->import = import;
	reader->profile = profile;
	reader->mappings = INDEX(profile, mappings, Pprof__Mapping);
	reader->locations = INDEX(profile, locations, Pprof__Location);
	reader->functions = INDEX(profile, functions, Pprof__Function);
	reader->addresses = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	choose_columns(reader);
	import->duration_ns = CLAMP(profile->duration_ns, 0, MAX_DURATION_NS);
	for (size_t i = 0; i < profile->n_samples; i++) {
		if (!read_sample(reader, profile->samples[i], error)) {
			g_prefix_error(error, "sample %zu: ", i + 1);
			return false;
		}
	}
	return true;
}

bool read_pprof(TallyImport *import, const char *data, size_t size, GError **error)
{
	g_autoptr(TallyArena) arena =
		tally_arena_new(MIN(MAX_EXPANSION * size + MIB, MAX_DECODED_BYTES));
	const Pprof__Profile *profile =
		pprof__profile__unpack(tally_arena_allocator(arena), size, (const uint8_t *)data);

	if (tally_arena_exhausted(arena))
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the profile takes too much memory to decode");
	if (!profile || !profile->n_columns || !profile->n_strings || profile->strings[0].len)
		return refuse(error, "this is not a pprof profile\n"
				     "  send the file with curl --data-binary @FILE");
	/* Cut once, so that no later use of a string costs more than the limit. */
	for (size_t i = 0; i < profile->n_strings; i++)
		if (profile->strings[i].len > TALLY_MAX_STRING_BYTES)
			profile->strings[i].data[TALLY_MAX_STRING_BYTES] = '\0';
	return read_profile(import, profile, error);
}
