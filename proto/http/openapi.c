/* /openapi.json: what both programs share, with the program's own part merged in. */
#include "tally/base/embed.h"
#include "tally/base/version.h"
#include "tally/http/http.h"

TALLY_EMBED(shared_openapi, "proto/http/openapi.json");

bool tally_reply_openapi(TallyRequest *request, const char *own, size_t own_bytes, GError **error)
{
	g_autoptr(json_t) whole =
		json_loadb(shared_openapi, TALLY_EMBEDDED_BYTES(shared_openapi), 0, NULL);
	g_autoptr(json_t) part = json_loadb(own, own_bytes, 0, NULL);

	if (json_object_update_recursive(whole, part) != 0)
		return tally_fail(error, TALLY_ERROR_FAILED,
				  "the built-in description is not JSON");
	json_object_set_new(json_object_get(whole, "info"), "version", json_string(TALLY_VERSION));
	tally_reply_json(request, 200, g_steal_pointer(&whole));
	return true;
}
