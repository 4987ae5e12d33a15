/*
 * Each token is a document whose key is its id. After a change its writer also replaces one small
 * document, the revision, so that other collectors read all the tokens only when that differs.
 */
#include "collector/tokens/tokens.h"

#include "collector/tokens/scope.h"
#include "tally/base/log.h"
#include "tally/base/thread.h"

#define FORMAT_VERSION 1
#define KIND_TOKEN "host-token"
#define KIND_REVISION "host-token-revision"
#define ID_DIGITS 16
#define MAX_TOKENS 100000
#define MAX_REQUEST_BYTES (16 * KIB)
#define POLL_NS NS_PER_S
/* Catches a change whose writer stopped before it replaced the revision. */
#define FULL_READ_NS (60 * NS_PER_S)
#define FIRST_READ_US (2 * G_USEC_PER_SEC)

struct token {
	char id[ID_DIGITS + 1]; /* the start of its hash */
	char *hash, *match;
	int64_t created_ns;
};

struct Tokens {
	Store *store;
	TallyThread *thread;

	/*
	 * Held from a use of the store until `by_id` agrees, so that an older reading cannot win.
	 */
	GMutex store_lock;
	char *revision;
	int64_t full_read_ns;
	struct tally_log_limit failures;

	/* Never held across a use of the store. Changing `by_id` needs both locks. */
	GMutex lock;
	GCond changed;
	GHashTable *by_id; /* NULL until the store has been read */
};

static struct token *token_new(const char *hash, const char *match, int64_t created_ns)
{
	struct token *token = g_new(struct token, 1);

	*token = (struct token){ "", g_strdup(hash), g_strdup(match), created_ns };
	g_strlcpy(token->id, hash, sizeof(token->id));
	return token;
}

static void token_free(void *data)
{
	struct token *token = data;

	g_free(token->hash);
	g_free(token->match);
	g_free(token);
}

static json_t *token_json(const struct token *token)
{
	return json_pack("{ss ss so}", "id", token->id, "match", token->match, "created",
			 tally_json_time(token->created_ns));
}

/* One of a later version is passed over: it may have limits that this one would not enforce. */
static bool add_token(void *by_id, const struct store_document *document, GError **error)
{
	g_autoptr(json_t) body = json_loadb(g_bytes_get_data(document->body, NULL),
					    g_bytes_get_size(document->body), 0, NULL);
	const char *hash, *match;
	json_int_t version, created_ns;

	if (json_unpack(body, "{sI ss ss sI}", "version", &version, "sha256", &hash, "match",
			&match, "created_ns", &created_ns) == 0 &&
	    version == FORMAT_VERSION) {
		struct token *token = token_new(hash, match, created_ns);

		g_hash_table_replace(by_id, token->id, token);
	}
	return true;
}

static bool copy_revision(void *revision, const struct store_document *document, GError **error)
{
	g_string_append_len(revision, g_bytes_get_data(document->body, NULL),
			    (gssize)g_bytes_get_size(document->body));
	return true;
}

/* Brings `by_id` up to date. The caller holds `store_lock`. */
static bool refresh(Tokens *tokens, GError **error)
{
	g_autoptr(GString) revision = g_string_new(NULL);

	if (!store_documents(tokens->store, KIND_REVISION, "", copy_revision, revision, error))
		return false;
	if (!g_strcmp0(revision->str, tokens->revision) &&
	    tally_monotonic_ns() < tokens->full_read_ns)
		return true;

	g_autoptr(GHashTable) by_id =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, token_free);

	if (!store_documents(tokens->store, KIND_TOKEN, "", add_token, by_id, error))
		return false;
	g_free(tokens->revision);
	tokens->revision = g_strdup(revision->str);
	tokens->full_read_ns = tally_monotonic_ns() + FULL_READ_NS;

	g_mutex_lock(&tokens->lock);
	GHashTable *old = tokens->by_id;

	tokens->by_id = by_id;
	by_id = old;
	g_cond_broadcast(&tokens->changed);
	g_mutex_unlock(&tokens->lock);
	return true;
}

static void follow_store(TallyThread *thread, void *data)
{
	Tokens *tokens = data;

	do {
		g_autoptr(GError) error = NULL;

		g_mutex_lock(&tokens->store_lock);
		if (!refresh(tokens, &error))
			tally_warn_limited(&tokens->failures, "cannot read the host tokens: %s",
					   error->message);
		g_mutex_unlock(&tokens->store_lock);
	} while (tally_thread_sleep_until(thread, tally_monotonic_ns() + POLL_NS));
}

Tokens *tokens_new(Store *store)
{
	Tokens *tokens = g_new0(Tokens, 1);

	tokens->store = store;
	g_mutex_init(&tokens->store_lock);
	g_mutex_init(&tokens->lock);
	g_cond_init(&tokens->changed);

	/* A store that is slow or away delays the start only briefly. */
	g_mutex_lock(&tokens->lock);
	tokens->thread = tally_thread_start("host-tokens", follow_store, tokens);
	g_cond_wait_until(&tokens->changed, &tokens->lock, g_get_monotonic_time() + FIRST_READ_US);
	g_mutex_unlock(&tokens->lock);
	return tokens;
}

void tokens_free(Tokens *tokens)
{
	tally_thread_join(tokens->thread);
	g_clear_pointer(&tokens->by_id, g_hash_table_unref);
	g_free(tokens->revision);
	g_cond_clear(&tokens->changed);
	g_mutex_clear(&tokens->lock);
	g_mutex_clear(&tokens->store_lock);
	g_free(tokens);
}

/* Only hashes are compared, so the time taken says nothing of use about a token. */
static char *look_up(void *context, const char *secret, GError **error)
{
	Tokens *tokens = context;
	g_autofree char *hash = tally_token_hash(secret);
	g_autofree char *id = g_strndup(hash, ID_DIGITS);
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&tokens->lock);

	if (!tokens->by_id) {
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE,
				"the host tokens have not been read from the store yet\n"
				"  try again shortly");
		return NULL;
	}

	const struct token *token = g_hash_table_lookup(tokens->by_id, id);

	if (token && g_str_equal(token->hash, hash))
		return g_strdup(token->match);
	tally_error_set(error, TALLY_ERROR_UNAUTHENTICATED,
			"wrong token: this host token is unknown, or was revoked\n"
			"  make another with POST /v1/tokens");
	return NULL;
}

/* Stores the token, or with `revoke` deletes it. The caller holds `store_lock`. */
static bool write_token(Tokens *tokens, const struct token *token, bool revoke, GError **error)
{
	g_autoptr(json_t) fields =
		json_pack("{si ss ss sI}", "version", FORMAT_VERSION, "sha256", token->hash,
			  "match", token->match, "created_ns", (json_int_t)token->created_ns);
	g_autofree char *text = json_dumps(fields, JSON_COMPACT);
	g_autofree char *unique = g_uuid_string_random();
	g_autoptr(GBytes) body = g_bytes_new_static(text, strlen(text));
	g_autoptr(GBytes) revision = g_bytes_new_static(unique, strlen(unique));
	const struct store_document documents[] = {
		{ KIND_TOKEN, token->id, body, .expires_unix_ns = revoke ? 1 : 0 },
		{ KIND_REVISION, "current", revision },
	};

	/* In two writes, since whoever sees the new revision must also see the change. */
	return store_put_documents(tokens->store, &documents[0], 1, error) &&
	       store_put_documents(tokens->store, &documents[1], 1, error);
}

static const char *read_match(const json_t *body, GError **error)
{
	const char *match = NULL;
	json_error_t cause;

	if (json_unpack_ex((json_t *)body, &cause, JSON_STRICT, "{ss}", "match", &match) == 0)
		return scope_validate(match, error) ? match : NULL;
	tally_error_set(error, TALLY_ERROR_INVALID,
			"a token's one field is the text \"match\": %s\n"
			"  send {\"match\": \"host=web-1\"}",
			cause.text);
	return NULL;
}

static bool create_token(TallyRequest *request, void *context, GError **error)
{
	Tokens *tokens = context;
	g_autoptr(json_t) body = tally_request_json(request, error);
	const char *match = body ? read_match(body, error) : NULL;
	g_autofree char *random = match ? tally_token_make(error) : NULL;

	if (!random)
		return false;

	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&tokens->store_lock);

	/* No other refresh, or making a fleet's tokens would read all of them for each. */
	if (!tokens->by_id && !refresh(tokens, error))
		return false;
	if (g_hash_table_size(tokens->by_id) >= MAX_TOKENS)
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "there are %d host tokens, which is the limit\n"
				  "  revoke those of hosts that are gone",
				  MAX_TOKENS);

	g_autofree char *secret = g_strconcat(TALLY_HOST_TOKEN_PREFIX, random, NULL);
	g_autofree char *hash = tally_token_hash(secret);
	struct token *token = token_new(hash, match, tally_unix_ns());

	if (!write_token(tokens, token, false, error)) {
		token_free(token);
		return false;
	}
	g_mutex_lock(&tokens->lock);
	g_hash_table_replace(tokens->by_id, token->id, token);
	g_mutex_unlock(&tokens->lock);
	g_message("made host token %s for %s", token->id, match);

	json_t *reply = token_json(token);

	json_object_set_new(reply, "token", json_string(secret));
	tally_reply_json(request, 201, reply);
	return true;
}

static int oldest_first(const void *left, const void *right)
{
	const struct token *a = left, *b = right;

	return (a->created_ns > b->created_ns) - (a->created_ns < b->created_ns);
}

static bool list_tokens(TallyRequest *request, void *context, GError **error)
{
	Tokens *tokens = context;
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&tokens->store_lock);

	if (!refresh(tokens, error))
		return false;

	g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(tokens->by_id), oldest_first);
	json_t *list = json_array();

	for (const GList *each = all; each; each = each->next)
		json_array_append_new(list, token_json(each->data));
	tally_reply_json(request, 200, json_pack("{so}", "tokens", list));
	return true;
}

static bool revoke_token(TallyRequest *request, void *context, GError **error)
{
	Tokens *tokens = context;
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&tokens->store_lock);

	if (!refresh(tokens, error))
		return false;

	const struct token *token = g_hash_table_lookup(tokens->by_id, tally_request_id(request));

	if (!token)
		return tally_fail(
			error, TALLY_ERROR_NOT_FOUND,
			"there is no host token with that id\n  GET /v1/tokens lists them");
	if (!write_token(tokens, token, true, error))
		return false;
	g_message("revoked host token %s for %s", token->id, token->match);

	json_t *reply = token_json(token);

	g_mutex_lock(&tokens->lock);
	g_hash_table_remove(tokens->by_id, tally_request_id(request));
	g_mutex_unlock(&tokens->lock);
	tally_reply_json(request, 200, reply);
	return true;
}

/* Not in the ingest pool, which the holder of a stolen token could keep busy. */
static const struct tally_route routes[] = {
	{ "GET", "/v1/tokens", ACCESS_ADMIN, POOL_QUERY, NULL, 0, list_tokens },
	{ "POST", "/v1/tokens", ACCESS_ADMIN, POOL_QUERY, NULL, MAX_REQUEST_BYTES, create_token },
	{ "DELETE", "/v1/tokens/{id}", ACCESS_ADMIN, POOL_QUERY, NULL, 0, revoke_token },
};

void tokens_add_routes(Tokens *tokens, TallyServer *server)
{
	tally_server_accept_host_tokens(server, look_up, tokens);
	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), tokens);
}
