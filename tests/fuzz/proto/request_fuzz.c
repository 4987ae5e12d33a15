/* Lines of the input become a request: method, path, then "Header: value" and "parameter=value". */
#include <string.h>

#include "proto/http/gate.h"
#include "tally/base/selector.h"
#include "tests/support/fuzz.h"

#define TOKEN "a token that no input can hold\n"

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
	struct gate gate;

	if (g_strv_length(lines) < 2)
		return 0;
	gate_init(&gate, (char *[TALLY_ACCESSES]){ [ACCESS_ADMIN] = TOKEN }, true);
	for (size_t i = 0; i < G_N_ELEMENTS(routes); i++)
		g_array_append_vals(gate.routes, &(struct route){ &routes[i] }, 1);

	struct outbox *outbox = outbox_new(-1);
	TallyRequest *request = request_new(lines[0], lines[1], outbox);

	for (char **line = lines + 2; *line; line++)
		add_line(request, *line);
	if (gate_admit(&gate, request, &error))
		g_assert(request->route->spec->access != ACCESS_ADMIN);
	else
		g_bytes_unref(request_error_body(error));
	request_unref(request);
	outbox_close(outbox);
	gate_clear(&gate);
	return 0;
}
