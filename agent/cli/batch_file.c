#include "agent/cli/batch_file.h"

#include <xxhash.h>

#include "agent/cli/input.h"
#include "agent/perfdata/replay.h"
#include "tally/profile/origin.h"

#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"

struct reader {
	const char *path;
	const struct batch_file_options *options;
	int64_t modified_ns;
	GHashTable *seen;
	size_t n_batches;
	GError **damage;
	TallyOrigin *origin; /* of an import */
};

static bool starts_with(GBytes *bytes, const char *magic)
{
	return g_bytes_get_size(bytes) >= strlen(magic) &&
	       memcmp(g_bytes_get_data(bytes, NULL), magic, strlen(magic)) == 0;
}

/* The program that unpacks it, or NULL. */
static const char *packer_of(GBytes *bytes)
{
	static const char *const packers[][2] = {
		{ "\x1f\x8b", "gzip" },
		{ "\xfd"
		  "7zXZ",
		  "xz" },
		{ "BZh9", "bzip2" },
		{ ZSTD_MAGIC, "zstd" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(packers); i++)
		if (starts_with(bytes, packers[i][0]))
			return packers[i][1];
	return NULL;
}

static void *key_of(const Tally__Batch *message, uint64_t sequence)
{
	return GSIZE_TO_POINTER(
		XXH3_64bits_withSeed(message->run_id.data, message->run_id.len, sequence));
}

void *batch_file_run_key(const Tally__Batch *message)
{
	return key_of(message, 0);
}

static bool take(void *context, GBytes *packed, GError **error)
{
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, error);
	struct reader *reader = context;

	if (!batch)
		return false;
	if (g_hash_table_add(reader->seen, key_of(batch->message, batch->message->sequence)) &&
	    !reader->options->take(reader->options->context, batch, error))
		return false;
	reader->n_batches++;
	return true;
}

static void read_recording(struct reader *reader, GBytes *bytes)
{
	g_autoptr(TallyUpload) upload = tally_upload_open(bytes, UINT64_MAX);

	tally_upload_accept_export(upload, NULL, NULL);
	for (;;) {
		g_autoptr(GBytes) packed = tally_upload_next(upload, reader->damage);

		if (!packed || !take(reader, packed, reader->damage))
			return;
	}
}

static bool read_perf_data(struct reader *reader, GBytes *bytes, GError **error)
{
	const struct batch_file_options *given = reader->options;
	const struct replay_options options = { given->capture,	     given->host, given->labels,
						reader->modified_ns, take,	  reader };

	replay_perf_file(bytes, &options, reader->damage);
	return reader->n_batches || tally_fail(error, TALLY_ERROR_FAILED, "%s: %s", reader->path,
					       (*reader->damage)->message);
}

static bool take_import(void *context, const TallyImport *import, TallyBuilder *builder, bool last,
			GError **error)
{
	struct reader *reader = context;
	g_autoptr(GBytes) packed = tally_origin_pack(reader->origin, import, builder, last);

	return take(reader, packed, error);
}

/* One file always gives the same batch ids, so a collector counts it once. */
static bool read_import(struct reader *reader, GBytes *bytes, GError **error)
{
	const struct batch_file_options *given = reader->options;
	XXH128_hash_t hash =
		XXH3_128bits_withSeed(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes),
				      g_str_hash(given->event ?: ""));
	g_autofree char *name = g_strdup_printf("import-%08x", (uint32_t)hash.low64);
	g_auto(TallyOrigin)
		origin = { given->host ?: "import", given->capture ?: name, reader->modified_ns };
	struct tally_import_options options = { NULL, given->event,
						(const char *const *)origin.label_names,
						take_import, reader };
	g_autoptr(GError) refusal = NULL;

	hash.high64 ^= g_str_hash(origin.capture);
	memcpy(origin.run_id, &hash, sizeof(origin.run_id));
	for (char *const *label = given->labels; label && *label; label++)
		if (!tally_origin_add_label(&origin, *label, error))
			return false;
	reader->origin = &origin;

	g_autoptr(TallyImport) import = tally_import_parse(&options, bytes, &refusal);

	reader->origin = NULL;
	return import ||
	       tally_fail(error, TALLY_ERROR_FAILED,
			  "%s is neither a recording nor a perf.data file, and as a profile: %s",
			  reader->path, refusal->message);
}

static bool read_bytes(struct reader *reader, GBytes *bytes, bool may_be_packed, GError **error)
{
	const struct batch_file_options *given = reader->options;
	const char *packer = may_be_packed ? packer_of(bytes) : NULL;
	g_autoptr(GError) failure = NULL;

	if (perf_file_recognise(bytes))
		return read_perf_data(reader, bytes, error);
	if (starts_with(bytes, ZSTD_MAGIC))
		read_recording(reader, bytes);
	if (reader->n_batches)
		return !(given->capture || given->host || given->labels) ||
		       tally_fail(
			       error, TALLY_ERROR_INVALID,
			       "--capture, --host and --label are for perf.data files and imports\n"
			       "  a recording keeps those that it was made with");

	g_autoptr(GError) damage = g_steal_pointer(reader->damage);
	g_autoptr(GBytes) plain =
		packer ? input_pipe(bytes, (const char *[]){ packer, "-dcq", NULL }, &failure)
		       : NULL;

	if (plain && read_bytes(reader, plain, false, &failure))
		return true;
	if (damage || !g_bytes_get_size(bytes))
		return tally_fail(error, TALLY_ERROR_FAILED,
				  "%s is neither a recording nor a perf.data file: %s%s%s",
				  reader->path, damage ? damage->message : "it is empty",
				  failure ? "\n  taken as another file in zstd: " : "",
				  failure ? failure->message : "");
	if (failure)
		g_propagate_error(error, g_steal_pointer(&failure));
	return !packer && read_import(reader, bytes, error);
}

bool batch_file_read(const char *path, const struct batch_file_options *options, GError **damage,
		     GError **error)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct reader reader = { path, options, .seen = seen, .damage = damage };
	g_autoptr(GBytes) bytes = input_map(path, &reader.modified_ns, error);

	return bytes && read_bytes(&reader, bytes, true, error);
}

bool batch_file_refuse_captures(const char *path, GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "%s has several captures, which may cover the same time\n  choose one, "
			  "as with --match capture=default",
			  path);
}
