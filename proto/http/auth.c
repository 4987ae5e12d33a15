#include "proto/http/auth.h"

#include <string.h>
#include <unistd.h>

#include "proto/http/listener.h"
#include "proto/http/proxy.h"

static void warn_of_shared_admin_token(const struct auth *auth)
{
	for (size_t access = 0; access < ACCESS_ADMIN; access++)
		if (auth->tokens[access] &&
		    token_file_overlaps(auth->tokens[access], auth->tokens[ACCESS_ADMIN]))
			g_warning("%s holds the admin token, so whoever has it can start captures",
				  token_file_path(auth->tokens[access]));
}

bool auth_open(struct auth *auth, const struct tally_server_options *options, GError **error)
{
	for (size_t access = 0; access < TALLY_ACCESSES; access++) {
		const char *given = options->token_files[access];
		const char *path = given ?: options->made_token_files[access];

		if (path && !(auth->tokens[access] = token_file_open(path, !given, error)))
			return false;
	}
	if (!options->token_files[ACCESS_ADMIN])
		g_message("the admin token is in %s", options->made_token_files[ACCESS_ADMIN]);
	warn_of_shared_admin_token(auth);
	return true;
}

void auth_clear(struct auth *auth)
{
	for (size_t access = 0; access < TALLY_ACCESSES; access++)
		g_clear_pointer(&auth->tokens[access], token_file_free);
}

void auth_reload(struct auth *auth)
{
	bool changed = false;

	for (size_t access = 0; access < TALLY_ACCESSES; access++)
		changed |= auth->tokens[access] && token_file_reload(auth->tokens[access]);
	if (changed)
		warn_of_shared_admin_token(auth);
}

/* What follows "Bearer " or "Basic " in the Authorization header, or NULL. */
static const char *credentials_of(const TallyRequest *request, const char *scheme)
{
	const char *header = tally_request_header(request, "authorization");

	return header && !g_ascii_strncasecmp(header, scheme, strlen(scheme))
		       ? header + strlen(scheme)
		       : NULL;
}

static bool is_own_origin(const TallyRequest *request)
{
	const char *site = tally_request_header(request, "sec-fetch-site");
	const char *origin = tally_request_header(request, "origin");

	/* Following a link is harmless: the other page cannot read the answer. */
	if (site)
		return g_str_equal(site, "same-origin") || g_str_equal(site, "none") ||
		       (g_str_equal(request->method, "GET") && !request->route->spec->is_action &&
			!g_strcmp0(tally_request_header(request, "sec-fetch-dest"), "document"));
	if (!origin)
		return true;

	const char *scheme_end = strstr(origin, "://");

	if (scheme_end && proxy_is_public_host(request, scheme_end + 3))
		return true;
	/*
	 * A proxy has hidden the name to compare with. But a browser lets a page send a bearer
	 * token to another origin only after a CORS preflight, which this server never grants.
	 */
	return !request->public.host_is_certain && credentials_of(request, "Bearer ");
}

/* A bearer token, or the password of basic authentication, which is all that a URL can carry. */
static char *presented_token(const TallyRequest *request)
{
	const char *bearer = credentials_of(request, "Bearer ");
	const char *basic = credentials_of(request, "Basic ");
	size_t size;

	if (!basic)
		return bearer ? g_strstrip(g_strdup(bearer)) : NULL;

	g_autofree char *pair = (char *)g_base64_decode(basic, &size);
	const char *colon = memchr(pair, ':', size);

	return colon ? g_strndup(colon + 1, pair + size - colon - 1) : NULL;
}

static bool grants(const struct auth *auth, enum tally_access access, const char *token)
{
	return token && auth->tokens[access] && token_file_accepts(auth->tokens[access], token);
}

static const char *needed_token(const struct auth *auth, enum tally_access access)
{
	static const char *const names[] = { [ACCESS_READ] = "the read or the admin token",
					     [ACCESS_INGEST] = "the ingest or the admin token",
					     [ACCESS_ADMIN] = "the admin token" };

	return names[auth->tokens[access] ? access : ACCESS_ADMIN];
}

static bool check_host_token(const struct auth *auth, TallyRequest *request, const char *token,
			     GError **error)
{
	enum tally_access access = request->route->spec->access;

	request->host_scope = auth->host_token_lookup(auth->host_token_context, token, error);
	request->identified = request->host_scope;
	return request->host_scope &&
	       (access == ACCESS_INGEST ||
		tally_fail(error, TALLY_ERROR_DENIED, "this route needs %s, not a host token",
			   needed_token(auth, access)));
}

/* Why this caller needs a token where others may not; NULL if it needs none. */
static const char *why_not_tokenless(const struct auth *auth, const TallyRequest *request,
				     struct peer *peer)
{
	if (auth->tokenless == TOKENLESS_NOBODY || request->route->spec->access == ACCESS_ADMIN)
		return "";
	/* The socket is then the proxy's, and its owner says nothing about the client. */
	if (request->public.proxied)
		return ", since the request came through a proxy or as HTTP/1.0";
	if (auth->tokenless == TOKENLESS_ANY_USER || peer_user(peer) == 0 ||
	    peer_user(peer) == geteuid())
		return NULL;
	return peer_user(peer) == PEER_UNKNOWN_USER
		       ? ", since the kernel does not say which user is calling"
		       : ", except from root and the user that the server runs as";
}

/* A page whose own name was pointed at 127.0.0.1 is same-origin, but shows in Host. */
static bool check_not_rebound(const TallyRequest *request, GError **error)
{
	const char *host = tally_request_header(request, "host");

	return !host || authority_is_loopback(host) ||
	       tally_fail(error, TALLY_ERROR_DENIED,
			  "without a token this server answers only to a loopback name\n  "
			  "use localhost or 127.0.0.1, or send a token");
}

bool auth_check(const struct auth *auth, TallyRequest *request, struct peer *peer, GError **error)
{
	enum tally_access access = request->route->spec->access;

	if (access == ACCESS_PUBLIC)
		return true;
	if (!is_own_origin(request))
		return tally_fail(
			error, TALLY_ERROR_DENIED,
			"a web page on another origin may not use this server%s",
			request->public.proxied ? "\n  have the proxy send X-Forwarded-Host" : "");

	g_autofree char *token = presented_token(request);

	request->identified = grants(auth, access, token) || grants(auth, ACCESS_ADMIN, token);
	if (request->identified)
		return true;
	/* Whoever sends a host token is held to it, even a caller who would need none. */
	if (token && auth->host_token_lookup && g_str_has_prefix(token, TALLY_HOST_TOKEN_PREFIX))
		return check_host_token(auth, request, token, error);

	const char *why = why_not_tokenless(auth, request, peer);

	request->identified = !why && auth->tokenless == TOKENLESS_OWNER;
	if (!why)
		return check_not_rebound(request, error);
	if (grants(auth, ACCESS_READ, token) || grants(auth, ACCESS_INGEST, token))
		return tally_fail(error, TALLY_ERROR_DENIED, "this route needs %s",
				  needed_token(auth, access));
	return tally_fail(
		error, TALLY_ERROR_UNAUTHENTICATED,
		"%sthis route needs %s%s\n  send the header Authorization: Bearer TOKEN%s",
		token ? "wrong token: " : "", needed_token(auth, access), why,
		auth->tokenless == TOKENLESS_OWNER
			? "; the tokens are in the collector's data folder"
			: "");
}
