/* The media types and content codings of bodies. */
#include "proto/http/request.h"
#include "tally/base/gzip.h"

#define MIN_GZIPPED_BYTES (32 * KIB)
/* Named among the codings, and not with a weight of zero. */
#define ACCEPTS_GZIP "(^|,)\\s*gzip\\s*(,|$|;\\s*q=(1|0\\.0*[1-9]))"

bool tally_request_has_type(const TallyRequest *request, const char *media_type)
{
	const char *given = tally_request_header(request, "content-type") ?: "";
	size_t length = strcspn(given, "; \t");

	return length == strlen(media_type) && !g_ascii_strncasecmp(given, media_type, length);
}

GBytes *tally_request_inflate(const TallyRequest *request, GError **error)
{
	const char *coding = tally_request_header(request, "content-encoding") ?: "";

	if (!g_bytes_get_size(request->body) || !*coding || !g_ascii_strcasecmp(coding, "identity"))
		return g_bytes_ref(request->body);
	if (!g_ascii_strcasecmp(coding, "gzip"))
		return tally_gunzip(request->body, request->route->spec->max_body_bytes, error);
	tally_error_set(error, TALLY_ERROR_UNSUPPORTED,
			"cannot read the Content-Encoding '%.20s'\n  send gzip, or no coding",
			coding);
	return NULL;
}

void tally_reply_compressed(TallyRequest *request, const char *content_type, GBytes *body)
{
	const char *accepted = tally_request_header(request, "accept-encoding");

	if (accepted && g_bytes_get_size(body) >= MIN_GZIPPED_BYTES && !tally_is_gzip(body) &&
	    g_regex_match_simple(ACCEPTS_GZIP, accepted, G_REGEX_CASELESS | G_REGEX_RAW, 0)) {
		g_autoptr(GBytes) plain = body;

		body = tally_gzip(plain);
		tally_reply_header(request, "Content-Encoding", "gzip");
	}
	tally_reply(request, 200, content_type, body);
}
