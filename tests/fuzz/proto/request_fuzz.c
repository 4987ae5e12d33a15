/*
 * Lines of the input become a request: method, path, then "Header: value" and "parameter=value".
 * The same bytes are also read as a token file.
 */
#include <string.h>

#include "proto/http/auth.h"
#include "proto/http/proxy.h"
#include "proto/http/router.h"
#include "tally/base/selector.h"
#include "tests/support/fuzz.h"

static const struct tally_route routes[] = {
	{ "GET", "/v1/profile", ACCESS_READ, .parameters = "from,step,size,match,by*" },
	{ "DELETE", "/v1/hosts/{id}", ACCESS_ADMIN },
	{ "GET", "/", ACCESS_PUBLIC },
};

static void parse_values(const char *text)
{
	g_autoptr(TallySelector) selector = tally_selector_parse(text, NULL);
	int64_t ns;
	uint64_t bytes;

	tally_selector_accepts(selector, "comm", text);
	g_assert(!tally_parse_time(text, NS_PER_S, &ns, NULL) || ns >= 0);
	g_assert(!tally_parse_duration(text, &ns, NULL) || ns >= 0);
	g_assert(!tally_parse_size(text, &bytes, NULL) || bytes <= INT64_MAX);
}

static void add_line(TallyRequest *request, char *line)
{
	char *mark = line + strcspn(line, ":=");
	bool is_header = *mark == ':';
	const char *value = *mark ? mark + 1 : "";

	*mark = '\0';
	if (is_header) {
		request_add_header(request, line, value);
	} else {
		request_add_parameter(request, line, value);
		parse_values(value);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	g_auto(GStrv) lines = g_strsplit(text, "\n", 20);
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) tokens = token_parse(size ? (const char *)data : "", size, "file", NULL);
	const struct auth auth = { .tokenless = TOKENLESS_ANY_USER };
	g_autoptr(GArray) table = g_array_new(false, true, sizeof(struct route));

	for (char **token = tokens; token && *token; token++)
		g_assert(**token && **token != '#' && !strpbrk(*token, " \r\n"));
	if (g_strv_length(lines) < 2)
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(routes); i++)
		g_array_append_vals(table, &(struct route){ &routes[i] }, 1);

	struct outbox *outbox = outbox_new(-1);
	TallyRequest *request = request_new(lines[0], lines[1], outbox);

	for (char **line = lines + 2; *line; line++)
		add_line(request, *line);
	proxy_find_public_address(request, "http://127.0.0.1:7470");
	g_assert(!strpbrk(tally_request_base_url(request), " \"<>?#@\\\r\n"));
	if (router_find(table, request, &error) &&
	    auth_check(&auth, request, &(struct peer){ .fd = -1 }, &error) &&
	    router_check_parameters(request, &error))
		g_assert(request->route->spec->access == ACCESS_PUBLIC ||
			 (request->route->spec->access == ACCESS_READ && !request->public.proxied));
	else
		g_bytes_unref(request_error_reply(request, error).body);
	request_unref(request);
	outbox_close(outbox);
	return 0;
}
