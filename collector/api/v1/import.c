/* POST /v1/import: another tool's profile becomes batches, which go in as an agent's would. */
#include <sys/random.h>
#include <xxhash.h>

#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "tally/profile/import.h"

#define DEFAULT_HOST "import"

struct origin {
	const char *host, *capture;
	int64_t start_unix_ns;
	XXH128_canonical_t agent_id;
	uint8_t run_id[TALLY_ID_BYTES];
};

static char *make_capture_name(const struct origin *origin)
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

static bool read_origin(struct origin *origin, const TallyRequest *request, GError **error)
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
	return check_length(request, "host", error) && check_length(request, "event", error) &&
	       (!origin->capture || tally_capture_name_check(origin->capture, error));
}

static GBytes *make_upload(const TallyImport *import, struct origin *origin)
{
	GByteArray *upload = g_byte_array_new();

	for (size_t i = 0; i < import->builders->len; i++) {
		Tally__Batch *batch = tally_builder_finish(import->builders->pdata[i]);
		g_autoptr(GBytes) packed = NULL, frame = NULL;

		batch->version = TALLY_WIRE_VERSION;
		batch->agent_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, origin->agent_id.digest };
		batch->run_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, origin->run_id };
		batch->sequence = batch->window = i + 1;
		batch->host = tally_bytes(origin->host);
		batch->capture = tally_bytes(origin->capture);
		batch->start_unix_ns = origin->start_unix_ns;
		batch->duration_ns = i ? 0 : import->duration_ns;
		batch->last = i + 1 == import->builders->len;
		packed = tally_batch_pack(batch);
		frame = tally_upload_encode(packed);
		g_byte_array_append(upload, g_bytes_get_data(frame, NULL), g_bytes_get_size(frame));
	}
	return g_byte_array_free_to_bytes(upload);
}

bool post_import(TallyRequest *request, void *context, GError **error)
{
	const struct api *api = context;
	g_autoptr(TallyImport) import = NULL;
	g_autoptr(GBytes) upload = NULL;
	g_autofree char *capture = NULL;
	struct origin origin;

	if (!read_origin(&origin, request, error))
		return false;
	if (!origin.capture)
		origin.capture = capture = make_capture_name(&origin);
	import = tally_import_read(tally_request_parameter(request, "format"),
				   tally_request_body(request),
				   tally_request_parameter(request, "event"), error);
	if (!import)
		return false;
	upload = make_upload(import, &origin);
	return ingest_upload(api->ingest, request, upload, error);
}
