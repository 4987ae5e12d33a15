#include "collector/web/dashboard.h"

#include "tally/base/embed.h"

TALLY_EMBED(dashboard_page, "collector/web/index.html");
TALLY_EMBED(dashboard_icon, "collector/web/icon.svg");
TALLY_EMBED(dashboard_script, "build/web/app.js");
TALLY_EMBED(dashboard_style, "build/web/app.css");

/*
 * The page shows text that any profiled process can choose, and holds a token. So it may run only
 * its own script, talk only to this collector, and never turn a string into markup.
 */
static const char policy[] = "default-src 'none'; script-src 'self'; style-src 'self'; "
			     "img-src 'self'; connect-src 'self'; base-uri 'none'; "
			     "form-action 'none'; frame-ancestors 'none'; "
			     "require-trusted-types-for 'script'";

struct asset {
	struct tally_route route;
	const char *content_type;
	const char *start, *end;
};

static bool serve_asset(TallyRequest *request, void *context, GError **error)
{
	const struct asset *asset = context;
	size_t size = (uintptr_t)asset->end - (uintptr_t)asset->start;

	tally_reply_header(request, "Content-Security-Policy", policy);
	tally_reply_header(request, "Referrer-Policy", "no-referrer");
	tally_reply(request, 200, asset->content_type, g_bytes_new_static(asset->start, size));
	return true;
}

#define ROUTE(path)                                                                                \
	{                                                                                          \
		"GET", path, ACCESS_PUBLIC, POOL_QUICK, NULL, 0, serve_asset                       \
	}

static struct asset assets[] = {
	{ ROUTE("/"), "text/html; charset=utf-8", dashboard_page, dashboard_page_end },
	{ ROUTE("/icon.svg"), "image/svg+xml", dashboard_icon, dashboard_icon_end },
	{ ROUTE("/app.js"), "text/javascript", dashboard_script, dashboard_script_end },
	{ ROUTE("/app.css"), "text/css", dashboard_style, dashboard_style_end },
};

void dashboard_add_routes(TallyServer *server)
{
	for (size_t i = 0; i < G_N_ELEMENTS(assets); i++)
		tally_server_add_routes(server, &assets[i].route, 1, &assets[i]);
}
