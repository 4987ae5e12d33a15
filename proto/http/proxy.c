#include "proto/http/proxy.h"

#include <string.h>

#include "proto/http/listener.h"

#define ALPHANUMERIC G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS
#define MAX_PART_BYTES 300

/*
 * nginx adds no forwarding header unless told to, but it then speaks HTTP/1.0, which no current
 * client does. A request typed by hand may too, and can be told apart if it has no Host.
 */
static bool is_proxied(const TallyRequest *request)
{
	GHashTableIter headers;
	void *name = NULL;

	g_hash_table_iter_init(&headers, request->headers);
	while (g_hash_table_iter_next(&headers, &name, NULL))
		if (g_str_has_prefix(name, "x-forwarded-") || g_str_equal(name, "forwarded") ||
		    g_str_equal(name, "via") || g_str_equal(name, "x-real-ip"))
			return true;
	return request->is_http_1_0 && tally_request_header(request, "host");
}

/* Takes `text`, and returns it only if it is safe to put in a link. */
static char *keep_if_only(char *text, const char *allowed)
{
	if (text && *text && strlen(text) <= MAX_PART_BYTES && !text[strspn(text, allowed)])
		return text;
	g_free(text);
	return NULL;
}

/* In a chain of proxies each appends to a header, so the first item is nearest the client. */
static char *first_item(const TallyRequest *request, const char *header)
{
	const char *list = tally_request_header(request, header);

	return list ? g_strstrip(g_strndup(list, strcspn(list, ","))) : NULL;
}

/* X-Forwarded-NAME, or else NAME in the Forwarded header of RFC 7239. */
static char *forwarded(const TallyRequest *request, const char *name)
{
	g_autofree char *header = g_strconcat("x-forwarded-", name, NULL);
	g_autofree char *item = first_item(request, "forwarded");
	g_auto(GStrv) pairs = g_strsplit(item ?: "", ";", -1);
	char *value = first_item(request, header);
	size_t length = strlen(name);

	for (char **pair = pairs; *pair && !value; pair++)
		if (!g_ascii_strncasecmp(g_strstrip(*pair), name, length) && (*pair)[length] == '=')
			value = g_strstrip(g_strdelimit(g_strdup(*pair + length + 1), "\"", ' '));
	return value;
}

/* The ":7470" of "[::1]:7470", or "". */
static const char *port_of(const char *authority)
{
	const char *colon = strrchr(authority, ':');

	return colon && !strchr(colon, ']') ? colon : "";
}

/* Takes `host`. */
static char *add_forwarded_port(const TallyRequest *request, char *host, bool secure)
{
	g_autofree char *port = keep_if_only(forwarded(request, "port"), G_CSET_DIGITS);
	g_autofree char *bare = host;

	if (!host || !port || *port_of(host) || g_str_equal(port, secure ? "443" : "80"))
		return g_steal_pointer(&bare);
	return g_strconcat(host, ":", port, NULL);
}

static char *forwarded_prefix(const TallyRequest *request)
{
	char *prefix = keep_if_only(forwarded(request, "prefix"), ALPHANUMERIC "/.-_~");

	if (!prefix || *prefix != '/' || strstr(prefix, "//")) {
		g_free(prefix);
		return g_strdup("");
	}
	if (g_str_has_suffix(prefix, "/"))
		prefix[strlen(prefix) - 1] = '\0';
	return prefix;
}

/* Whether Host is the address that a proxy dialled, and not the one that its client did. */
static bool is_upstream(const char *host, const char *server_url)
{
	return g_str_equal(host, strstr(server_url, "//") + 2) ||
	       (authority_is_loopback(host) && g_str_equal(port_of(host), port_of(server_url)));
}

void proxy_find_public_address(TallyRequest *request, const char *server_url)
{
	static const char host_characters[] = ALPHANUMERIC ".-_:[]";
	struct public_address *public = &request->public;
	g_autofree char *scheme = forwarded(request, "proto");
	bool secure = scheme ? !g_ascii_strcasecmp(scheme, "https")
			     : g_str_has_prefix(server_url, "https");
	char *host = keep_if_only(forwarded(request, "host"), host_characters);

	public->proxied = is_proxied(request);
	public->host_is_certain = host || !public->proxied;
	if (!host) {
		host = keep_if_only(first_item(request, "host"), host_characters);
		if (host && public->proxied && is_upstream(host, server_url))
			g_clear_pointer(&host, g_free);
		/* A proxy that was set up to pass on the scheme will have been for Host too. */
		public->host_is_certain = public->host_is_certain || (host && scheme);
	}
	public->host = add_forwarded_port(request, host, secure);
	public->prefix = forwarded_prefix(request);
	if (public->host)
	public->base_url =
		g_strconcat(secure ? "https://" : "http://", public->host, public->prefix, NULL);
	else public->base_url = g_strdup(public->proxied ? public->prefix : server_url);
}

bool proxy_is_public_host(const TallyRequest *request, const char *authority)
{
	const char *host = request->public.host;

	if (!host)
		return false;

	/* nginx's $host, which most recipes pass on, has no port. */
	bool any_port = request->public.proxied && !*port_of(host) &&
			!tally_request_header(request, "x-forwarded-port");
	size_t length = strlen(authority) - (any_port ? strlen(port_of(authority)) : 0);

	return length == strlen(host) && !g_ascii_strncasecmp(authority, host, length);
}
