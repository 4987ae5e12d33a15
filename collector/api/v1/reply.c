#include "collector/api/v1/reply.h"

#include <zlib.h>

#define LEAST_GZIPPED_BYTES (32 * KIB)
#define MOST_GZIPPED_BYTES GIB /* zlib counts in 32 bits */
/* Named among the codings, and not with a weight of zero. */
#define ACCEPTS_GZIP "(^|,)\\s*gzip\\s*(,|$|;\\s*q=(1|0\\.0*[1-9]))"

static void add_audit_headers(TallyRequest *request, const json_t *audit)
{
	const json_t *findings = json_object_get(audit, "findings");
	g_autoptr(GString) codes = g_string_new(NULL);

	for (size_t i = 0; i < json_array_size(findings); i++) {
		const char *code =
			json_string_value(json_object_get(json_array_get(findings, i), "code"));

		if (!strstr(codes->str, code))
			g_string_append_printf(codes, "%s%s", codes->len ? ", " : "", code);
	}
	tally_reply_header(request, "Tally-Verdict",
			   json_string_value(json_object_get(audit, "verdict")));
	if (codes->len)
		tally_reply_header(request, "Tally-Findings", codes->str);
}

static bool should_gzip(const TallyRequest *request, const char *content_type, size_t size)
{
	const char *accepted = tally_request_header(request, "accept-encoding");

	/* The one binary format, pprof, is gzipped already. */
	return accepted && size >= LEAST_GZIPPED_BYTES && size <= MOST_GZIPPED_BYTES &&
	       !g_str_equal(content_type, "application/octet-stream") &&
	       g_regex_match_simple(ACCEPTS_GZIP, accepted, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

/* NULL if that would not make it smaller. */
static GBytes *gzip(GBytes *plain)
{
	size_t size = g_bytes_get_size(plain);
	g_autofree Bytef *packed = g_malloc(size);
	z_stream stream = { .next_in = (Bytef *)g_bytes_get_data(plain, NULL),
			    .avail_in = size,
			    .next_out = packed,
			    .avail_out = size };
	bool done = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, MAX_MEM_LEVEL,
				 Z_DEFAULT_STRATEGY) == Z_OK &&
		    deflate(&stream, Z_FINISH) == Z_STREAM_END;

	deflateEnd(&stream);
	return done ? g_bytes_new(packed, stream.total_out) : NULL;
}

void reply_rendered(TallyRequest *request, const json_t *answer, const char *content_type,
		    GBytes *body)
{
	/* The answer of /v1/audit is the audit itself. */
	const json_t *audit = json_object_get(answer, "audit") ?: answer;
	GBytes *packed =
		should_gzip(request, content_type, g_bytes_get_size(body)) ? gzip(body) : NULL;

	if (json_object_get(audit, "verdict"))
		add_audit_headers(request, audit);
	if (packed) {
		tally_reply_header(request, "Content-Encoding", "gzip");
		g_bytes_unref(body);
	}
	tally_reply(request, 200, content_type, packed ?: body);
}

bool reply_answer(TallyRequest *request, json_t *answer)
{
	g_autoptr(json_t) owned = answer;
	GString *text;

	if (!owned)
		return false;
	text = g_string_new(NULL);
	tally_json_dump(text, owned, false);
	reply_rendered(request, owned, "application/json", g_string_free_to_bytes(text));
	return true;
}
