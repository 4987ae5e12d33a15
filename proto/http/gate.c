#include "proto/http/gate.h"

#include <string.h>

#include "proto/http/listener.h"
#include "tally/base/text.h"

/* Tokens are compared by digest, so that not even their length shows in the time taken. */
static struct gate_token digest_of(const char *token)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	struct gate_token result = { .set = token != NULL };
	size_t size = sizeof(result.digest);

	g_checksum_update(checksum, (const guchar *)(token ? token : ""), -1);
	g_checksum_get_digest(checksum, result.digest, &size);
	return result;
}

static bool same_token(const struct gate_token *a, const struct gate_token *b)
{
	volatile uint8_t difference = 0;

	for (size_t i = 0; i < GATE_DIGEST_BYTES; i++)
		difference |= a->digest[i] ^ b->digest[i];
	return a->set && b->set && !difference;
}

void gate_init(struct gate *gate, char *const *tokens, bool open)
{
	gate->routes = g_array_new(FALSE, TRUE, sizeof(struct route));
	gate->open = open;
	for (size_t access = 0; access < TALLY_ACCESSES; access++)
		gate->tokens[access] = digest_of(tokens[access]);
}

void gate_clear(struct gate *gate)
{
	g_clear_pointer(&gate->routes, g_array_unref);
}

static bool path_matches(const char *pattern, const char *path, const char **id)
{
	size_t fixed = strcspn(pattern, "{");

	if (!pattern[fixed])
		return g_str_equal(pattern, path);
	if (strncmp(pattern, path, fixed) != 0 || !path[fixed])
		return false;
	*id = path + fixed;
	return true;
}

static bool no_such_path(const struct gate *gate, const char *path, GError **error)
{
	g_autofree const char **paths = g_new0(const char *, gate->routes->len + 1);

	for (size_t i = 0; i < gate->routes->len; i++)
		paths[i] = g_array_index(gate->routes, struct route, i).spec->path;

	const char *nearest = tally_text_nearest(path, paths);

	if (nearest)
		return tally_fail(error, TALLY_ERROR_NOT_FOUND,
				  "no route %.200s\n  did you mean %s?", path, nearest);
	return tally_fail(error, TALLY_ERROR_NOT_FOUND,
			  "no route %.200s\n  /openapi.json lists them", path);
}

static bool find_route(const struct gate *gate, TallyRequest *request, GError **error)
{
	const char *method = g_str_equal(request->method, "HEAD") ? "GET" : request->method;
	g_autoptr(GString) allowed = g_string_new(NULL);

	for (size_t i = 0; i < gate->routes->len; i++) {
		struct route *route = &g_array_index(gate->routes, struct route, i);
		const char *id = NULL;

		if (!path_matches(route->spec->path, request->path, &id))
			continue;
		if (g_str_equal(route->spec->method, method)) {
			request->route = route;
			request->id = id;
			return true;
		}
		g_string_append_printf(allowed, "%s%s", allowed->len ? ", " : "",
				       route->spec->method);
	}
	if (!allowed->len)
		return no_such_path(gate, request->path, error);
	tally_reply_header(request, "Allow", allowed->str);
	return tally_fail(error, TALLY_ERROR_WRONG_METHOD, "%.200s takes %s, not %.20s",
			  request->path, allowed->str, method);
}

/* Following a link is harmless: the other page cannot read the answer, and a GET changes nothing.
 */
static bool check_origin(const TallyRequest *request, GError **error)
{
	const char *site = tally_request_header(request, "sec-fetch-site");
	const char *origin = tally_request_header(request, "origin");
	const char *origin_host = origin ? strstr(origin, "://") : NULL;
	bool follows_link = g_str_equal(request->method, "GET") &&
			    !g_strcmp0(tally_request_header(request, "sec-fetch-dest"), "document");
	bool own;

	if (site)
		own = g_str_equal(site, "same-origin") || g_str_equal(site, "none") || follows_link;
	else
		own = !origin || (origin_host && !g_strcmp0(origin_host + 3,
							    tally_request_header(request, "host")));
	return own || tally_fail(error, TALLY_ERROR_DENIED,
				 "a web page on another origin may not use this server");
}

/* A bearer token, or the password of basic authentication, which is all that a URL can carry. */
static char *presented_token(const TallyRequest *request)
{
	const char *header = tally_request_header(request, "authorization");
	size_t size;

	if (header && !g_ascii_strncasecmp(header, "Bearer ", 7))
		return g_strstrip(g_strdup(header + 7));
	if (!header || g_ascii_strncasecmp(header, "Basic ", 6) != 0)
		return NULL;

	g_autofree char *pair = (char *)g_base64_decode(header + 6, &size);
	const char *colon = memchr(pair, ':', size);

	return colon ? g_strndup(colon + 1, pair + size - colon - 1) : NULL;
}

static bool check_token(const struct gate *gate, const TallyRequest *request, GError **error)
{
	static const char *const names[] = { [ACCESS_READ] = "the read or the admin token",
					     [ACCESS_INGEST] = "the ingest or the admin token",
					     [ACCESS_ADMIN] = "the admin token" };
	enum tally_access access = request->route->spec->access;
	const char *host = tally_request_header(request, "host");
	bool open = gate->open && access != ACCESS_ADMIN;

	/* A page whose own name was pointed at 127.0.0.1 is same-origin, but shows in Host. */
	if (open && (!host || listener_is_loopback(host)))
		return true;

	g_autofree char *text = presented_token(request);
	struct gate_token token = digest_of(text);
	const char *needed = names[gate->tokens[access].set ? access : ACCESS_ADMIN];

	if (same_token(&token, &gate->tokens[access]) ||
	    same_token(&token, &gate->tokens[ACCESS_ADMIN]))
		return true;
	if (open)
		return tally_fail(error, TALLY_ERROR_DENIED,
				  "without a token this server answers only to a loopback name\n  "
				  "use localhost or 127.0.0.1, or send a token");
	if (same_token(&token, &gate->tokens[ACCESS_READ]) ||
	    same_token(&token, &gate->tokens[ACCESS_INGEST]))
		return tally_fail(error, TALLY_ERROR_DENIED, "this route needs %s", needed);
	return tally_fail(error, TALLY_ERROR_UNAUTHENTICATED,
			  "%sthis route needs %s\n  send the header Authorization: Bearer TOKEN",
			  text ? "wrong token: " : "", needed);
}

static bool unknown_parameter(const TallyRequest *request, const char *name, char **known,
			      GError **error)
{
	for (char **each = known; *each; each++)
		(*each)[strcspn(*each, "*")] = '\0';

	const char *nearest = tally_text_nearest(name, (const char *const *)known);
	g_autofree char *guess = nearest ? g_strdup_printf("did you mean '%s'? ", nearest) : NULL;
	g_autofree char *list = g_strjoinv(", ", known);

	return tally_fail(error, TALLY_ERROR_INVALID, "unknown parameter '%.60s'\n  %s%s takes %s",
			  name, guess ? guess : "", request->route->spec->path,
			  *list ? list : "none");
}

static bool check_parameters(const TallyRequest *request, GError **error)
{
	const char *spec = request->route->spec->parameters;
	g_auto(GStrv) known = g_strsplit(spec ? spec : "", ",", -1);
	GHashTableIter iterator;
	char *name;
	GPtrArray *values;

	g_hash_table_iter_init(&iterator, request->parameters);
	while (g_hash_table_iter_next(&iterator, (void **)&name, (void **)&values)) {
		g_autofree char *repeatable = g_strconcat(name, "*", NULL);

		if (!*name || g_strv_contains((const char *const *)known, repeatable))
			continue;
		if (strchr(name, '*') || !g_strv_contains((const char *const *)known, name))
			return unknown_parameter(request, name, known, error);
		if (values->len > 1)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the parameter '%s' is given more than once", name);
	}
	return true;
}

bool gate_admit(const struct gate *gate, TallyRequest *request, GError **error)
{
	if (!find_route(gate, request, error))
		return false;
	if (request->route->spec->access != ACCESS_PUBLIC &&
	    !(check_origin(request, error) && check_token(gate, request, error)))
		return false;
	return check_parameters(request, error);
}
