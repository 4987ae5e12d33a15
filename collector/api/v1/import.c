/* POST /v1/import: another tool's profile becomes batches, which go in as an agent's would. */
#include <sys/random.h>
#include <xxhash.h>

#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/query/imports.h"
#include "tally/profile/import.h"

#define DEFAULT_HOST "import"

/* What the request says of where the profile came from. */
typedef struct Origin {
	const char *host, *capture;
	int64_t start_unix_ns;
	XXH128_canonical_t agent_id;
	uint8_t run_id[TALLY_ID_BYTES];
	Tally__Label labels[TALLY_MAX_LABELS], *label_list[TALLY_MAX_LABELS];
	char *label_names[TALLY_MAX_LABELS + 1];
	size_t n_labels;
} Origin;

static void origin_clear(Origin *origin)
{
	for (size_t i = 0; i < origin->n_labels; i++)
		g_free(origin->label_names[i]);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Origin, origin_clear)

static char *make_capture_name(const Origin *origin)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(origin->start_unix_ns / NS_PER_S);
	g_autofree char *stamp = g_date_time_format(time, "%Y%m%d-%H%M%S");

	return g_strdup_printf("import-%s-%02x%02x%02x", stamp, origin->run_id[0],
			       origin->run_id[1], origin->run_id[2]);
}

static bool check_length(const TallyRequest *request, const char *name, GError **error)
{
	if (strlen(tally_request_parameter(request, name) ?: "") > TALLY_MAX_LABEL_BYTES)
		return tally_fail(error, TALLY_ERROR_INVALID, "%s is longer than %d bytes", name,
				  TALLY_MAX_LABEL_BYTES);
	return true;
}

/* `text` is NAME=VALUE. The label borrows from it. */
static bool add_label(Origin *origin, const char *text, GError **error)
{
	const char *equals = strchr(text, '=');
	g_autofree char *name = equals ? g_strndup(text, equals - text) : NULL;
	Tally__Label *label = &origin->labels[origin->n_labels];

	if (!equals)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the label '%s' has no value\n  write label=NAME=VALUE", text);
	if (origin->n_labels == TALLY_MAX_LABELS)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "an import may have at most %d labels", TALLY_MAX_LABELS);
	if (!tally_label_check(name, equals + 1, error))
		return false;
	if (g_strv_contains((const char *const *)origin->label_names, name))
		return tally_fail(error, TALLY_ERROR_INVALID, "the label '%s' is given twice",
				  name);
	tally__label__init(label);
	label->name = tally_bytes(name);
	label->value = tally_bytes(equals + 1);
	origin->label_names[origin->n_labels] = g_steal_pointer(&name);
	origin->label_list[origin->n_labels++] = label;
	return true;
}

static bool read_origin(Origin *origin, const TallyRequest *request, GError **error)
{
	origin->host = tally_request_parameter(request, "host") ?: DEFAULT_HOST;
	origin->capture = tally_request_parameter(request, "capture");
	XXH128_canonicalFromHash(&origin->agent_id,
				 XXH3_128bits(origin->host, strlen(origin->host)));
	if (getrandom(origin->run_id, sizeof(origin->run_id), 0) != sizeof(origin->run_id))
		return tally_fail(error, TALLY_ERROR_FAILED, "the kernel gave no random bytes");
	if (!tally_parse_time(tally_request_parameter(request, "time") ?: "now",
			      tally_request_unix_ns(request), &origin->start_unix_ns, error)) {
		g_prefix_error(error, "time: ");
		return false;
	}
	for (const char *const *label = tally_request_parameters(request, "label"); label && *label;
	     label++)
		if (!add_label(origin, *label, error))
			return false;
	return check_length(request, "host", error) && check_length(request, "event", error) &&
	       (!origin->capture || tally_capture_name_check(origin->capture, error));
}

/* The batches so far, compressed, so that memory follows the file's size and not its stacks'. */
struct packing {
	Origin *origin;
	GByteArray *upload;
	size_t n_batches, unpacked_bytes;
};

static bool pack_batch(void *context, const TallyImport *import, TallyBuilder *builder, bool last,
		       GError **error)
{
	struct packing *packing = context;
	Origin *origin = packing->origin;
	Tally__Batch *batch = tally_builder_finish(builder);
	g_autoptr(GBytes) packed = NULL, frame = NULL;

	batch->version = TALLY_WIRE_VERSION;
	batch->agent_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, origin->agent_id.digest };
	batch->run_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, origin->run_id };
	batch->sequence = batch->window = ++packing->n_batches;
	batch->host = tally_bytes(origin->host);
	batch->capture = tally_bytes(origin->capture);
	batch->imported = true;
	batch->labels = origin->label_list;
	batch->n_labels = origin->n_labels;
	batch->start_unix_ns = origin->start_unix_ns;
	batch->duration_ns = packing->n_batches == 1 ? import->duration_ns : 0;
	batch->last = last;
	packed = tally_batch_pack(batch);
	packing->unpacked_bytes += g_bytes_get_size(packed);
	if (packing->unpacked_bytes > INGEST_MAX_MADE_BYTES)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the profile's stacks take more than %zu MiB once they are "
				  "written out\n  import it in parts, under one capture",
				  INGEST_MAX_MADE_BYTES / MIB);
	frame = tally_upload_encode(packed);
	g_byte_array_append(packing->upload, g_bytes_get_data(frame, NULL),
			    g_bytes_get_size(frame));
	return true;
}

bool post_import(TallyRequest *request, void *context, GError **error)
{
	const struct api *api = context;
	g_autoptr(TallyImport) import = NULL;
	g_autoptr(GBytes) upload = NULL;
	g_autofree char *capture = NULL;
	g_auto(Origin) origin = { 0 };
	g_autoptr(GByteArray) frames = g_byte_array_new();
	struct tally_import_options options = { tally_request_parameter(request, "format"),
						tally_request_parameter(request, "event"),
						.take_batch = pack_batch,
						.context = &(struct packing){ &origin, frames } };

	if (!read_origin(&origin, request, error))
		return false;
	if (!origin.capture)
		origin.capture = capture = make_capture_name(&origin);
	options.own_labels = (const char *const *)origin.label_names;
	import = tally_import_parse(&options, tally_request_body(request), error);
	if (!import || !imports_check_capture(
			       &api->context, origin.capture, import->event,
			       (struct store_measure){ import->unit, import->aggregation }, error))
		return false;
	upload = g_byte_array_free_to_bytes(g_steal_pointer(&frames));
	return ingest_upload(api->ingest, request, upload, error);
}
