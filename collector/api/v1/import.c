/* POST /v1/import: another tool's profile becomes batches, which go in as an agent's would. */
#include <sys/random.h>

#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/ingest/packing.h"
#include "collector/query/imports.h"

#define DEFAULT_HOST "import"

static char *make_capture_name(const TallyOrigin *origin)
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

static bool read_origin(TallyOrigin *origin, const TallyRequest *request, GError **error)
{
	origin->host = tally_request_parameter(request, "host") ?: DEFAULT_HOST;
	origin->capture = tally_request_parameter(request, "capture");
	if (getrandom(origin->run_id, sizeof(origin->run_id), 0) != sizeof(origin->run_id))
		return tally_fail(error, TALLY_ERROR_FAILED, "the kernel gave no random bytes");
	if (!tally_parse_time(tally_request_parameter(request, "time") ?: "now",
			      tally_request_unix_ns(request), &origin->start_unix_ns, error)) {
		g_prefix_error(error, "time: ");
		return false;
	}
	for (const char *const *label = tally_request_parameters(request, "label"); label && *label;
	     label++)
		if (!tally_origin_add_label(origin, *label, error))
			return false;
	return check_length(request, "host", error) && check_length(request, "event", error) &&
	       (!origin->capture || tally_capture_name_check(origin->capture, error));
}

bool post_import(TallyRequest *request, void *context, GError **error)
{
	const struct api *api = context;
	g_autoptr(TallyImport) import = NULL;
	g_autoptr(GBytes) upload = NULL;
	g_autofree char *capture = NULL;
	g_auto(TallyOrigin) origin = { 0 };
	g_autoptr(GByteArray) frames = g_byte_array_new();
	struct tally_import_options options = {
		tally_request_parameter(request, "format"),
		tally_request_parameter(request, "event"), .take_batch = packing_take_batch,
		.context = &(struct packing){ &origin, frames,
					      .max_unpacked_bytes = INGEST_MAX_MADE_BYTES }
	};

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
