/* The routes that make an export, and that describe one that is being served. */
#include "collector/export/export.h"

#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"

static bool write_bytes(void *request, GBytes *bytes, GError **error)
{
	return tally_stream_write(request, bytes, error);
}

bool get_export(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection =
		parameter_selection(request, api, SELECT_MANY_EVENTS | SELECT_ALL_EVENTS, error);
	g_autoptr(Export) export = selection ? export_new(selection, error) : NULL;
	g_autoptr(GError) failure = NULL;

	if (!export)
		return false;
	tally_reply_header(request, "Content-Disposition", "attachment; filename=\"export.tally\"");
	tally_reply_stream(request, "application/octet-stream");
	if (!export_write(export, write_bytes, request, &failure))
		g_message("an export was broken off: %s", failure->message);
	tally_stream_end(request, !failure);
	return true;
}

bool get_opened(TallyRequest *request, void *api, GError **error)
{
	const struct opened_data *data = ((const struct api *)api)->context.opened;
	json_t *opened = json_null();

	if (data)
		opened = json_pack("{so so so so so}", "from", tally_json_time(data->range.from_ns),
				   "to", tally_json_time(data->range.to_ns), "match",
				   tally_json_text(data->match ?: ""), "capture",
				   tally_json_text(data->captures), "event",
				   tally_json_text(data->event));
	tally_reply_json(request, 200, json_pack("{so}", "opened", opened));
	return true;
}
