#include "collector/store/clickhouse/client.h"

#include "collector/store/backend.h"
#include "tally/base/curl.h"
#include "tally/base/file.h"
#include "tally/base/text.h"

#define DEFAULT_DATABASE "tally"
#define DEFAULT_TIMEOUT_NS (60 * NS_PER_S)
#define CONNECT_TIMEOUT_MS 5000L
#define MAX_IDLE_HANDLES 32
#define MAX_CREDENTIALS_BYTES (4 * KIB)
#define QUORUM_PAUSE_US 40000
#define QUORUM_TRIES 250
/* From here on each insert has a token of its own, so that none is dropped as a repeat. */
#define TOKENS_SINCE_MAJOR 23

/* What exactness rests on, whatever the user's profile says. An unknown setting is an error. */
static const struct {
	const char *assignment;
	unsigned since_major, before_major;
} settings[] = {
	{ "wait_end_of_query=1" },
	{ "skip_unavailable_shards=0" },
	{ "fallback_to_stale_replicas_for_distributed_queries=0" },
	{ "insert_distributed_sync=1" },
	{ "insert_deduplicate=0", 0, TOKENS_SINCE_MAJOR },
	{ "read_overflow_mode=throw" },
	{ "group_by_overflow_mode=throw" },
	{ "distinct_overflow_mode=throw" },
	{ "sort_overflow_mode=throw" },
	{ "set_overflow_mode=throw" },
	{ "result_overflow_mode=throw" },
	{ "timeout_overflow_mode=throw" },
	{ "max_block_size=1024" }, /* a row holds thousands of samples */
	{ "max_partitions_per_insert_block=0", 20 },
	{ "async_insert=0", 22 },
	{ "do_not_merge_across_partitions_select_final=1", 22 },
	{ "use_query_cache=0", 24 },
	{ "max_partition_size_to_drop=0", 24 },
};

struct ChClient {
	GPtrArray *servers; /* URLs without a path */
	int preferred, outages;
	char *database, *credentials;
	const char *ca_file;
	GString *parameters;
	bool has_tokens;
	ChFaults *faults;
	GAsyncQueue *idle; /* curl handles, each with its connections */
};

static bool add_server(ChClient *client, const char *url, GError **error)
{
	g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, NULL);
	const char *scheme = uri ? g_uri_get_scheme(uri) : "";

	if ((!g_str_equal(scheme, "http") && !g_str_equal(scheme, "https")) || !g_uri_get_host(uri))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--clickhouse takes URLs of ClickHouse's HTTP interface\n"
				  "  such as http://HOST:8123 or https://HOST:8443/DATABASE");
	if (g_uri_get_userinfo(uri) || g_uri_get_query(uri))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a --clickhouse URL takes no user, password or parameters\n"
				  "  put USER:PASSWORD in --clickhouse-credentials-file");

	const char *path = g_uri_get_path(uri), *database = path + (path[0] == '/');
	if (*database && !g_regex_match_simple("^[A-Za-z_]\\w*\\z", database, 0, 0))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the path of a --clickhouse URL names the database\n"
				  "  use letters, digits and underscores");
	if (*database && client->database && !g_str_equal(database, client->database))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the --clickhouse URLs name different databases");
	if (*database && !client->database)
		client->database = g_strdup(database);
	g_ptr_array_add(client->servers,
			g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, g_uri_get_host(uri),
				   g_uri_get_port(uri), "", NULL, NULL));
	return true;
}

static bool read_credentials(ChClient *client, const char *path, GError **error)
{
	g_autoptr(GBytes) bytes =
		tally_file_read(path, "ClickHouse credentials file", MAX_CREDENTIALS_BYTES, error);
	size_t size;

	if (!bytes)
		return false;

	const char *text = g_bytes_get_data(bytes, &size);
	client->credentials = g_strstrip(g_strdup(text + tally_text_bom_size(text, size)));
	return (strlen(text) == size && strchr(client->credentials, ':') &&
		!strpbrk(client->credentials, "\r\n")) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "%s must hold one line of UTF-8 text: USER:PASSWORD", path);
}

static bool configure(ChClient *client, const struct store_options *options, GError **error)
{
	g_auto(GStrv) urls = g_strsplit(options->clickhouse_url, ",", -1);

	for (char **url = urls; *url; url++)
		if (!add_server(client, g_strstrip(*url), error))
			return false;
	if (!client->servers->len)
		return add_server(client, "", error);
	if (!client->database)
		client->database = g_strdup(DEFAULT_DATABASE);
	return !options->clickhouse_credentials_file ||
	       read_credentials(client, options->clickhouse_credentials_file, error);
}

ChClient *ch_client_new(const struct store_options *options, GError **error)
{
	ChClient *client = g_new0(ChClient, 1);

	client->servers = g_ptr_array_new_with_free_func(g_free);
	client->ca_file = options->clickhouse_ca_file;
	client->parameters = g_string_new(settings[0].assignment);
	client->faults = ch_faults_new();
	client->idle = g_async_queue_new_full(curl_easy_cleanup);
	if (!configure(client, options, error))
		g_clear_pointer(&client, ch_client_free);
	return client;
}

void ch_client_free(ChClient *client)
{
	g_async_queue_unref(client->idle);
	ch_faults_free(client->faults);
	g_string_free(client->parameters, true);
	g_ptr_array_unref(client->servers);
	g_free(client->database);
	g_free(client->credentials);
	g_free(client);
}

const char *ch_client_database(const ChClient *client)
{
	return client->database;
}

size_t ch_client_servers(const ChClient *client)
{
	return client->servers->len;
}

unsigned ch_client_outages(const ChClient *client)
{
	return g_atomic_int_get(&client->outages);
}

ChFaults *ch_client_faults(const ChClient *client)
{
	return client->faults;
}

void ch_client_enter(ChClient *client, unsigned major_version, unsigned replicas)
{
	client->has_tokens = major_version >= TOKENS_SINCE_MAJOR;
	g_string_printf(client->parameters, "database=%s", client->database);
	for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
		if (major_version >= settings[i].since_major &&
		    major_version < (settings[i].before_major ?: UINT_MAX))
			g_string_append_printf(client->parameters, "&%s", settings[i].assignment);
	/* All of them, so that whichever replica answers a query has all that was acknowledged. */
	if (replicas > 1)
		g_string_append_printf(client->parameters,
				       "&insert_quorum=%u&insert_quorum_timeout=10000", replicas);
}

static size_t receive(char *data, size_t size, size_t count, void *context)
{
	struct ch_exchange *exchange = context;

	g_string_append_len(exchange->reply, data, count);
	return exchange->limits.max_bytes && exchange->reply->len > exchange->limits.max_bytes
		       ? 0
		       : count;
}

/* Sets the body. Where that is data, the statement goes in the URL. Returns the form, if any. */
static curl_mime *set_body(CURL *curl, const struct ch_exchange *exchange, GString *url)
{
	size_t n_lists = exchange->lists ? exchange->lists->len : 0;
	const GString *rows = exchange->rows;

	if (rows || n_lists) {
		g_string_append(url, "&query=");
		g_string_append_uri_escaped(url, exchange->sql, NULL, false);
	}
	if (!n_lists) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, rows ? rows->str : exchange->sql);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
				 (curl_off_t)(rows ? rows->len : strlen(exchange->sql)));
		return NULL;
	}

	curl_mime *form = curl_mime_init(curl);
	for (size_t i = 0; i < n_lists; i++) {
		const struct ch_list *list = &g_array_index(exchange->lists, struct ch_list, i);
		curl_mimepart *part = curl_mime_addpart(form);

		g_string_append_printf(url, "&%s_format=RowBinary&%s_structure=", list->name,
				       list->name);
		g_string_append_uri_escaped(url, list->columns, NULL, false);
		curl_mime_name(part, list->name);
		curl_mime_filename(part, list->name);
		curl_mime_data(part, list->rows->str, list->rows->len);
	}
	curl_easy_setopt(curl, CURLOPT_MIMEPOST, form);
	return form;
}

static CURLcode perform(ChClient *client, const char *server, struct ch_exchange *exchange,
			long *status, char detail[static CURL_ERROR_SIZE])
{
	long left_ms =
		MAX((exchange->limits.deadline_ns - tally_monotonic_ns()) / NS_PER_MS, 0) + 2;
	CURL *curl = g_async_queue_try_pop(client->idle) ?: curl_easy_init();
	struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
	g_autoptr(GString) url = g_string_new(NULL);

	g_string_printf(url, "%s/?%s&max_execution_time=%ld", server, client->parameters->str,
			left_ms / 1000 + 1);
	if (exchange->rows && client->has_tokens) {
		g_autofree char *token = g_uuid_string_random();

		g_string_append_printf(url, "&insert_deduplication_token=%s", token);
	}

	curl_mime *form = set_body(curl, exchange, url);
	if (!form)
		curl_slist_append(headers, "Content-Type: application/octet-stream");
	curl_easy_setopt(curl, CURLOPT_URL, url->str);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	tally_curl_set_up(curl, client->ca_file);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, left_ms);
	curl_easy_setopt(curl, CURLOPT_USERPWD, client->credentials);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);

	CURLcode result = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
	curl_easy_reset(curl);
	curl_mime_free(form);
	curl_slist_free_all(headers);
	if (g_async_queue_length(client->idle) < MAX_IDLE_HANDLES)
		g_async_queue_push(client->idle, curl);
	else
		curl_easy_cleanup(curl);
	return result;
}

static bool send_to(ChClient *client, size_t number, struct ch_exchange *exchange, GError **error)
{
	const char *server = client->servers->pdata[number];
	char detail[CURL_ERROR_SIZE] = "";
	long status = 0;

	exchange->unreachable = false;
	exchange->exception = 0;
	g_string_truncate(exchange->reply, 0);
	if (!store_query_check(&exchange->limits, 0, error))
		return false;

	CURLcode result = perform(client, server, exchange, &status, detail);
	if (result == CURLE_OK && status == 200)
		return true;
	if (result == CURLE_OK) {
		exchange->exception = ch_exception_read(exchange->reply->str);
		return ch_exception_fail(exchange->reply->str, server, status, error);
	}
	if (!store_query_check(&exchange->limits, exchange->reply->len, error))
		return false;
	exchange->unreachable = true;
	return tally_fail(error, TALLY_ERROR_UNAVAILABLE, "cannot reach ClickHouse at %s: %s\n  %s",
			  server, *detail ? detail : curl_easy_strerror(result),
			  result == CURLE_PEER_FAILED_VERIFICATION
				  ? "name its CA with --clickhouse-ca-file"
				  : "check that it is up, and that this is its HTTP port");
}

static void set_limits(struct ch_exchange *exchange, const struct store_query *limits)
{
	if (limits)
		exchange->limits = *limits;
	if (!exchange->limits.deadline_ns)
		exchange->limits.deadline_ns = tally_monotonic_ns() + DEFAULT_TIMEOUT_NS;
}

bool ch_client_send(ChClient *client, const struct store_query *limits,
		    struct ch_exchange *exchange, GError **error)
{
	size_t first = g_atomic_int_get(&client->preferred), n_servers = client->servers->len;

	set_limits(exchange, limits);
	for (size_t tried = 0, waits = 0;;) {
		size_t number = (first + tried) % n_servers;
		g_autoptr(GError) failure = NULL;

		if (send_to(client, number, exchange, &failure)) {
			g_atomic_int_set(&client->preferred, number);
			return true;
		}
		if (ch_exception_awaits_quorum(exchange->exception) && ++waits < QUORUM_TRIES) {
			g_usleep(g_random_int_range(1, QUORUM_PAUSE_US));
		} else if (!exchange->unreachable || ++tried == n_servers) {
			/* A server that hangs takes all the time there is, so start elsewhere. */
			if (failure->code == TALLY_ERROR_TIMEOUT)
				g_atomic_int_set(&client->preferred, (number + 1) % n_servers);
			if (failure->code == TALLY_ERROR_UNAVAILABLE)
				g_atomic_int_inc(&client->outages);
			g_propagate_error(error, g_steal_pointer(&failure));
			return false;
		}
	}
}

bool ch_insert(ChClient *client, const struct store_query *limits, const char *table,
	       const GString *rows, GError **error)
{
	g_autofree char *sql = g_strdup_printf("INSERT INTO %s FORMAT RowBinary", table);
	g_autoptr(GString) reply = g_string_new(NULL);
	struct ch_exchange exchange = { .sql = sql, .rows = rows, .reply = reply };

	return !rows->len || ch_client_send(client, limits, &exchange, error);
}

bool ch_run_on_each(ChClient *client, const char *sql, GError **error)
{
	g_autoptr(GString) reply = g_string_new(NULL);

	for (size_t i = 0; i < client->servers->len; i++) {
		struct ch_exchange exchange = { .sql = sql, .reply = reply };

		set_limits(&exchange, NULL);
		if (!send_to(client, i, &exchange, error))
			return false;
	}
	return true;
}
