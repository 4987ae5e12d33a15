#include "proto/http/router.h"

#include <string.h>

#include "tally/base/text.h"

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

static bool no_such_path(const GArray *routes, const char *path, GError **error)
{
	g_autofree const char **paths = g_new0(const char *, routes->len + 1);

	for (size_t i = 0; i < routes->len; i++)
		paths[i] = g_array_index(routes, struct route, i).spec->path;

	const char *nearest = tally_text_nearest(path, paths);

	if (nearest)
		return tally_fail(error, TALLY_ERROR_NOT_FOUND,
				  "no route %.200s\n  did you mean %s?", path, nearest);
	return tally_fail(error, TALLY_ERROR_NOT_FOUND,
			  "no route %.200s\n  /openapi.json lists them", path);
}

bool router_find(const GArray *routes, TallyRequest *request, GError **error)
{
	const char *method = g_str_equal(request->method, "HEAD") ? "GET" : request->method;
	g_autoptr(GString) allowed = g_string_new(NULL);

	for (size_t i = 0; i < routes->len; i++) {
		struct route *route = &g_array_index(routes, struct route, i);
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
		return no_such_path(routes, request->path, error);
	tally_reply_header(request, "Allow", allowed->str);
	return tally_fail(error, TALLY_ERROR_WRONG_METHOD, "%.200s takes %s, not %.20s",
			  request->path, allowed->str, method);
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

bool router_check_parameters(const TallyRequest *request, GError **error)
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
