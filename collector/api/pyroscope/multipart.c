/* libmicrohttpd's own reader needs the connection, which only the I/O thread may touch. */
#include "collector/api/pyroscope/multipart.h"

#include "tally/base/cursor.h"
#include "tally/base/units.h"

#define MEDIA_TYPE "multipart/form-data"
#define MAX_PARTS 16
#define MAX_BOUNDARY_BYTES 70
#define MAX_HEADER_BYTES (8 * KIB)

#define refuse(error, cause)                                                                       \
	tally_fail(error, TALLY_ERROR_INVALID,                                                     \
		   "the multipart body " cause "\n  with curl, send it with -F profile=@FILE")

bool multipart_is_type(const char *content_type)
{
	return content_type && !g_ascii_strncasecmp(content_type, MEDIA_TYPE, strlen(MEDIA_TYPE));
}

/* The value of `name` in a header such as: form-data; name="profile". NULL if it is absent. */
static char *parameter_of(const char *header, const char *name)
{
	for (const char *at = header; (at = strchr(at, ';'));) {
		at += 1 + strspn(at + 1, " \t");

		size_t name_length = strcspn(at, "=;");
		const char *value = at + name_length + (at[name_length] == '=');
		bool is_quoted = *value == '"';
		size_t length = strcspn(value + is_quoted, is_quoted ? "\"" : "; \t");

		if (name_length == strlen(name) && !g_ascii_strncasecmp(at, name, name_length))
			return g_strndup(value + is_quoted, length);
		at = value + is_quoted + length;
	}
	return NULL;
}

/* What comes before the next `mark`. The cursor moves past both, or fails. */
static struct cursor take_until(struct cursor *cursor, const char *mark)
{
	const uint8_t *end =
		cursor->left ? memmem(cursor->at, cursor->left, mark, strlen(mark)) : NULL;
	struct cursor before = cursor_over(cursor->at, end ? end - cursor->at : 0);

	cursor_take(cursor, end ? before.left + strlen(mark) : UINT64_MAX);
	return before;
}

static bool starts_with(struct cursor cursor, const char *text)
{
	return cursor.left >= strlen(text) && memcmp(cursor.at, text, strlen(text)) == 0;
}

static char *name_of_part(struct cursor headers)
{
	static const char wanted[] = "content-disposition:";
	g_autofree char *text =
		g_strndup((const char *)headers.at, MIN(headers.left, MAX_HEADER_BYTES));
	g_auto(GStrv) lines = g_strsplit(text, "\r\n", -1);

	for (char **line = lines; *line; line++)
		if (!g_ascii_strncasecmp(*line, wanted, strlen(wanted)))
			return parameter_of(*line, "name");
	return NULL;
}

static bool add_part(GHashTable *parts, GBytes *body, struct cursor part, GError **error)
{
	struct cursor headers = take_until(&part, "\r\n\r\n");
	g_autofree char *name = part.failed ? NULL : name_of_part(headers);
	const uint8_t *start = g_bytes_get_data(body, NULL);

	if (!name)
		return refuse(error, "has a part with no name");
	if (g_hash_table_contains(parts, name))
		return refuse(error, "has two parts of one name");
	if (g_hash_table_size(parts) == MAX_PARTS)
		return refuse(error, "has more than " G_STRINGIFY(MAX_PARTS) " parts");
	g_hash_table_insert(parts, g_steal_pointer(&name),
			    g_bytes_new_from_bytes(body, part.at - start, part.left));
	return true;
}

static bool add_parts(GHashTable *parts, const char *boundary, GBytes *body, GError **error)
{
	if (!boundary || !*boundary || strlen(boundary) > MAX_BOUNDARY_BYTES)
		return refuse(error, "has no valid boundary in its Content-Type");

	g_autofree char *delimiter = g_strconcat("\r\n--", boundary, NULL);
	struct cursor rest = cursor_over(g_bytes_get_data(body, NULL), g_bytes_get_size(body));

	take_until(&rest, delimiter + strlen("\r\n"));
	while (!starts_with(rest, "--")) {
		struct cursor part = take_until(&rest, delimiter);

		if (rest.failed)
			return refuse(error, "is cut short");
		if (!add_part(parts, body, part, error))
			return false;
	}
	return true;
}

GHashTable *multipart_parse(const char *content_type, GBytes *body, GError **error)
{
	g_autoptr(GHashTable) parts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							    (GDestroyNotify)g_bytes_unref);
	g_autofree char *boundary = parameter_of(content_type, "boundary");

	return add_parts(parts, boundary, body, error) ? g_steal_pointer(&parts) : NULL;
}
