/* The bodies of POST /v1/captures, on either program, and of POST /v1/commands. */
#include "collector/fleet/reports.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(json_t) body = json_loadb((const char *)data, size, 0, NULL);
	g_autoptr(GError) error = NULL;

	if (!json_is_object(body))
		return 0;

	G_GNUC_UNUSED g_autoptr(GArray) documents = reports_parse(body, NS_PER_S, NULL);
	g_autoptr(Plan) plan = plan_new(body, NS_PER_S, &error);
	g_assert(!plan != !error);
	if (!plan)
		return 0;

	/* What was accepted is stored as JSON, and must read back the same. */
	g_autoptr(json_t) stored = plan_request_json(plan);
	g_autoptr(Plan) loaded = plan_new(stored, NS_PER_S, NULL);
	g_assert(loaded);

	g_autoptr(json_t) again = plan_request_json(loaded);
	g_assert(json_equal(stored, again));
	g_assert(loaded->deadline_ns == plan->deadline_ns);
	tally_order_add_links(plan->order, "http://collector", NULL, 0, plan->deadline_ns,
			      TALLY_LINK_MARGIN_NS, again);
	return 0;
}
