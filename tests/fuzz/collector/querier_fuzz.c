/*
 * Pyroscope's query routes, over a small store. The first line names the route by the end of its
 * path. The rest is the body, which is JSON if it starts with a brace, or lines of parameters.
 */
#include "collector/api/pyroscope/pyroscope.h"
#include "collector/store/rollup/rollups.h"
#include "proto/http/request.h"
#include "tests/support/fuzz.h"
#include "tests/unit/collector/store_rig.h"

static struct rig *rig;
static Rollups *rollups;
static struct query_context context = { .host_expiry_ns = HOUR,
					.timeout_ns = 2 * NS_PER_S,
					.max_bytes = 64 * MIB };

static void close_store(void)
{
	rollups_free(rollups);
	symbols_free(context.symbols);
	rig_teardown((void **)&rig);
}

static void open_store(void)
{
	rig_setup((void **)&rig);
	for (unsigned i = 0; i < 6; i++)
		rig_put(rig,
			&(struct recipe){ i % 3, i + 1, rig->now_ns - (9 - i) * MINUTE, .rows = 8,
					  .capture = i == 5 ? "other" : NULL,
					  .unit = i % 3 == 1 ? "bytes" : NULL, .services = true },
			NULL);
	context.store = rig->store;
	context.symbols = symbols_new(rig->store, NULL, NULL);
	rollups = rollups_new(rig->store, context.symbols, ROLLUP_LIMITS);
	context.rollups = rollups_cache(rollups);
	atexit(close_store);
}

static void add_parameters(TallyRequest *request, const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", 20);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) pair = g_strsplit(*line, "=", 2);

		if (pair[0])
			request_add_parameter(request, pair[0], pair[1]);
	}
}

static void serve(const struct tally_route *spec, const char *body, size_t size)
{
	g_autofree char *text = g_strndup(body, size);
	struct outbox *outbox = outbox_new(-1);
	TallyRequest *request = request_new(spec->method, spec->path, outbox);
	struct route route = { spec };
	g_autoptr(GError) error = NULL;

	request->route = &route;
	request->id = "Other";
	request->body = g_bytes_new(body, size);
	request_add_header(request, "Content-Type",
			   *text == '{' ? "application/json" : "application/proto");
	add_parameters(request, text);
	if (!spec->handler(request, &context, &error)) {
		g_assert(!request->status && tally_error_cause(error) != TALLY_ERROR_FAILED);
		tally_reply_error(request, error);
	}
	g_assert(request->status);
	request_unref(request);
	outbox_close(outbox);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data, *end = size ? memchr(text, '\n', size) : NULL;
	g_autofree char *name = end ? g_strndup(text, end - text) : NULL;

	if (!rig)
		open_store();
	for (size_t i = 0; name && i < pyroscope_n_routes; i++) {
		if (g_str_has_suffix(pyroscope_routes[i].path, name)) {
			serve(&pyroscope_routes[i], end + 1, text + size - end - 1);
			break;
		}
	}
	return 0;
}
