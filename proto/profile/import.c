#include "proto/profile/import.h"

#include <xxhash.h>
#include <zlib.h>

/* Well inside the limits of one batch, at the wire and at the store. */
#define BUILDER_BYTES (12 * MIB)
#define MAX_BUILDERS 16
#define GZIP_MAGIC "\x1f\x8b"

static const struct {
	const char *name;
	bool (*read)(TallyImport *import, const char *data, size_t size, GError **error);
} readers[] = { { "folded", read_folded }, { "pprof", read_pprof } };

bool import_push(struct imported_stack *stack, const char *text, size_t length, GError **error)
{
	if (stack->depth == TALLY_MAX_STACK_DEPTH)
		return tally_fail(error, TALLY_ERROR_INVALID, "a stack is deeper than %d frames",
				  TALLY_MAX_STACK_DEPTH);
	stack->frames[stack->depth++] =
		(struct frame_text){ text, MIN(length, TALLY_MAX_STRING_BYTES) };
	return true;
}

static uint32_t add_frame(TallyBuilder *builder, const struct frame_text *frame)
{
	uint64_t key = XXH3_64bits(frame->text, frame->length);
	uint32_t location = tally_builder_find_location(builder, key);
	g_autofree char *name = NULL;

	if (location != TALLY_NO_LOCATION)
		return location;
	name = g_strndup(frame->text, frame->length);
	return tally_builder_add_location(
		builder, key, &(struct tally_function){ TALLY_FILE(NONE), "", "", 0, name }, 0);
}

static TallyBuilder *builder_with_room(TallyImport *import, const struct imported_stack *stack)
{
	GPtrArray *builders = import->builders;
	TallyBuilder *builder = builders->len ? builders->pdata[builders->len - 1] : NULL;
	const Tally__Reading *reading = builder ? tally_builder_reading(builder, 0) : NULL;

	if (builder && tally_builder_bytes(builder) < BUILDER_BYTES &&
	    stack->samples <= UINT64_MAX - reading->kept &&
	    stack->weight <= UINT64_MAX - reading->kept_weight)
		return builder;
	if (builders->len == MAX_BUILDERS)
		return NULL;
	builder = tally_builder_new();
	tally_builder_add_reading(builder, import->event)->flags =
		TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED) | TALLY_FLAG(COUNT_UNKNOWN) |
		TALLY_FLAG(LOSS_UNKNOWN);
	g_ptr_array_add(builders, builder);
	return builder;
}

bool import_add(TallyImport *import, const struct imported_stack *stack, GError **error)
{
	struct tally_sample sample = { .cpu = -1,
				       .count = stack->samples,
				       .weight = stack->weight };
	uint32_t locations[TALLY_MAX_STACK_DEPTH];
	TallyBuilder *builder;

	if (!stack->samples && !stack->weight)
		return true;
	builder = builder_with_room(import, stack);
	if (!builder)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the profile needs more than %d batches\n"
				  "  import it in parts, under one capture",
				  MAX_BUILDERS);
	for (size_t i = 0; i < stack->depth; i++)
		locations[i] = add_frame(builder, &stack->frames[i]);
	sample.node = tally_builder_add_stack(builder, locations, stack->depth);
	sample.context = tally_builder_add_context(builder, &(struct tally_context){ stack->comm });
	sample.ending = stack->depth ? TALLY_ENDING(ROOT) : TALLY_ENDING(MISSING);
	return tally_builder_add_sample(builder, 0, &sample);
}

static GBytes *gunzip(GBytes *file, GError **error)
{
	g_autoptr(GByteArray) plain = g_byte_array_new();
	z_stream stream = { .next_in = (Bytef *)g_bytes_get_data(file, NULL),
			    .avail_in = g_bytes_get_size(file) };
	int status = inflateInit2(&stream, MAX_WBITS + 16);

	while (status == Z_OK && plain->len <= TALLY_MAX_IMPORT_BYTES) {
		uint8_t chunk[64 * KIB];

		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = inflate(&stream, Z_NO_FLUSH);
		g_byte_array_append(plain, chunk, sizeof(chunk) - stream.avail_out);
		/* Concatenated gzip files are one. */
		if (status == Z_STREAM_END && stream.avail_in)
			status = inflateReset(&stream);
	}
	inflateEnd(&stream);
	if (plain->len > TALLY_MAX_IMPORT_BYTES)
		tally_error_set(error, TALLY_ERROR_TOO_LARGE,
				"the profile is larger than %zu MiB once decompressed",
				TALLY_MAX_IMPORT_BYTES / MIB);
	else if (status != Z_STREAM_END)
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the gzip data is damaged or cut short\n"
				"  send the file with curl --data-binary @FILE");
	else
		return g_byte_array_free_to_bytes(g_steal_pointer(&plain));
	return NULL;
}

static bool read_plain(TallyImport *import, const char *format, GBytes *plain, GError **error)
{
	size_t size;
	const char *data = g_bytes_get_data(plain, &size);

	for (size_t i = 0; format && i < G_N_ELEMENTS(readers); i++)
		if (g_ascii_strcasecmp(format, readers[i].name) == 0)
			return !size || readers[i].read(import, data, size, error);
	return tally_fail(
		error, TALLY_ERROR_INVALID,
		"the profile's format is not known\n  give format=folded or format=pprof");
}

TallyImport *tally_import_read(const char *format, GBytes *file, const char *event, GError **error)
{
	g_autoptr(TallyImport) import = g_new0(TallyImport, 1);
	bool gzipped = g_bytes_get_size(file) >= strlen(GZIP_MAGIC) &&
		       memcmp(g_bytes_get_data(file, NULL), GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0;
	g_autoptr(GBytes) plain = gzipped ? gunzip(file, error) : g_bytes_ref(file);

	import->builders = g_ptr_array_new_with_free_func((GDestroyNotify)tally_builder_free);
	import->event = g_strdup(event);
	if (!plain || !read_plain(import, format, plain, error))
		return NULL;
	if (!import->builders->len) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the profile has no samples\n"
				"  send the file with curl --data-binary @FILE");
		return NULL;
	}
	return g_steal_pointer(&import);
}

void tally_import_free(TallyImport *import)
{
	g_ptr_array_unref(import->builders);
	g_free(import->event);
	g_free(import);
}
