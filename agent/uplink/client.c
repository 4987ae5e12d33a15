#include "agent/uplink/client.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "tally/base/transfer.h"
#include "tally/base/version.h"
#include "tally/http/http.h"
#include "tally/http/local_collector.h"
#include "tally/wire/batch.h"

#define MAX_REPLY_BYTES (4 * MIB)
/* The slowest link that an upload is given time for. */
#define SLOWEST_BYTES_PER_S (16 * KIB)
#define MAX_RETRY_AFTER_S 3600
#define MAX_SERVER_BYTES 40

typedef struct curl_slist Headers;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Headers, curl_slist_free_all)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

struct Client {
	char *url, *token_file;
	TallyTransfer *transfer;
	bool answered; /* ever, so its address has the right scheme */
	/*
	 * The collector's clock less the monotonic one, which no step of this host's moves. Or 0.
	 */
	uint64_t offset_ns;
	GError *impostor; /* why the last transfer was ended before it sent anything */
	/* From the headers of the last reply. */
	bool is_tally;
	char server[MAX_SERVER_BYTES + 1];
};

static bool url_has(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	bool has = curl_url_get(url, part, &text, 0) == CURLUE_OK;

	curl_free(text);
	return has;
}

static bool has_scheme(const char *url, const char *scheme)
{
	return g_strcmp0(g_uri_peek_scheme(url), scheme) == 0;
}

bool client_check_url(const char *text, GError **error)
{
	g_autoptr(CURLU) url = curl_url();

	if ((!has_scheme(text, "http") && !has_scheme(text, "https")) ||
	    curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
	    url_has(url, CURLUPART_QUERY) || url_has(url, CURLUPART_FRAGMENT))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the collector's address is not an http or https URL\n"
				  "  give one such as http://127.0.0.1:7470");
	return !url_has(url, CURLUPART_USER) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "the collector's address holds credentials, which logs would show\n"
			  "  put the token in a file, and use --collector-token-file");
}

static bool check_options(const struct client_options *options, GError **error)
{
	if (!client_check_url(options->url, error))
		return false;
	if (options->ca_file && !has_scheme(options->url, "https"))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a CA file is given, but %s does not use TLS\n  use https://",
				  options->url);
	if (options->ca_file && eaccess(options->ca_file, R_OK) != 0)
		return tally_fail(error, TALLY_ERROR_INVALID, "cannot read the CA file %s: %s",
				  options->ca_file, g_strerror(errno));

	g_autofree char *token =
		options->token_file ? tally_token_read(options->token_file, error) : NULL;
	return token || !options->token_file;
}

static size_t collect_reply(char *data, size_t size, size_t count, void *context)
{
	GByteArray *reply = context;

	if (size * count > MAX_REPLY_BYTES - reply->len)
		return 0;
	g_byte_array_append(reply, (const uint8_t *)data, size * count);
	return size * count;
}

static bool is_header(const char *line, const char *name)
{
	return g_ascii_strncasecmp(line, name, strlen(name)) == 0;
}

static size_t take_header(char *data, size_t size, size_t count, void *context)
{
	Client *client = context;
	g_autofree char *line = g_strndup(data, size * count);

	if (g_str_has_prefix(line, "HTTP/")) {
		client->is_tally = false;
		client->server[0] = '\0';
	}
	client->is_tally |= is_header(line, TALLY_VERSION_HEADER ":");
	if (is_header(line, "Server:"))
		g_strlcpy(client->server, g_strstrip(line + strlen("Server:")),
			  sizeof(client->server));
	return size * count;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *server)
{
	Client *client = context;

	/* libcurl goes on to the name's next address after a refusal. */
	return client->impostor ? CURL_SOCKET_BAD
				: tally_local_collector_socket(&server->addr, server->addrlen,
							       &client->impostor);
}

Client *client_new(const struct client_options *options, GError **error)
{
	if (!check_options(options, error))
		return NULL;

	g_autoptr(Client) client = g_new0(Client, 1);
	client->url = g_strdup(options->url);
	while (g_str_has_suffix(client->url, "/"))
		client->url[strlen(client->url) - 1] = '\0';
	client->token_file = g_strdup(options->token_file);

	client->transfer = tally_transfer_new(options->ca_file, error);
	if (!client->transfer)
		return NULL;

	CURL *easy = client->transfer->easy;

	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, collect_reply);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(easy, CURLOPT_HEADERDATA, client);
	if (!client->token_file && has_scheme(client->url, "http")) {
		curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
		curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, client);
	}
	return g_steal_pointer(&client);
}

void client_free(Client *client)
{
	if (!client)
		return;
	tally_transfer_free(client->transfer);
	g_free(client->url);
	g_free(client->token_file);
	g_free(client);
}

const char *client_url(const Client *client)
{
	return client->url;
}

void client_note_time(Client *client, int64_t collector_unix_ns)
{
	client->offset_ns = (uint64_t)collector_unix_ns - tally_monotonic_ns();
}

void client_interrupt(Client *client)
{
	tally_transfer_interrupt(client->transfer);
}

static Headers *add_header(Headers *headers, const char *name, const char *value)
{
	g_autofree char *line = value ? g_strconcat(name, value, NULL) : NULL;

	return line ? curl_slist_append(headers, line) : headers;
}

static Headers *make_headers(const Client *client, const struct client_request *request,
			     GError **error)
{
	g_autofree char *token = client->token_file ? tally_token_read(client->token_file, error)
						    : tally_token_for_local_collector(client->url);

	if (client->token_file && !token)
		return NULL;

	Headers *headers = add_header(NULL, "Accept: ", request->accept ?: "application/json");
	headers = add_header(headers, TALLY_VERSION_HEADER ": ", TALLY_VERSION);
	headers = add_header(headers, "Content-Type: ", request->content_type);
	headers = add_header(headers, "Tally-Sample-Labels: ", request->sample_labels);
	headers = add_header(headers, "Authorization: Bearer ", token);

	int64_t now_ns = tally_unix_ns();
	int64_t skew_ns = (int64_t)(now_ns - (tally_monotonic_ns() + client->offset_ns));
	g_autofree char *most = client->offset_ns ? g_strdup_printf("%" PRId64, skew_ns) : NULL;

	headers = add_header(headers, "Tally-Most-Skew: ", most);
	return add_header(headers, "Tally-Clock: ", tally_digits(now_ns).text);
}

static const char *remedy_for(const Client *client, CURLcode result)
{
	if (result == CURLE_PEER_FAILED_VERIFICATION)
		return "\n  name its authority with --collector-ca-file, and use a host name that "
		       "its certificate has";
	if (result == CURLE_SSL_CONNECT_ERROR)
		return "\n  if it does not serve TLS, use http://";
	if ((result == CURLE_GOT_NOTHING || result == CURLE_RECV_ERROR) &&
	    has_scheme(client->url, "http") && !client->answered)
		return "\n  if it serves TLS, use https://";
	return "";
}

static void explain_transfer(const Client *client, CURLcode result, GError **error)
{
	tally_error_set(
		error,
		result == CURLE_ABORTED_BY_CALLBACK ? TALLY_ERROR_EXPIRED : TALLY_ERROR_UNAVAILABLE,
		"cannot reach the collector at %s: %s%s", client->url,
		tally_transfer_problem(client->transfer, result), remedy_for(client, result));
}

static void explain_size_limit(const Client *client, size_t size, GError **error)
{
	size_t most_mib = TALLY_MAX_UPLOAD_BYTES / MIB;

	tally_error_set(error, TALLY_ERROR_TOO_LARGE,
			"%s answered 413 at %s: %s bytes is past the proxy's limit on the size of "
			"a request\n  raise that limit to %zu MiB, as with `client_max_body_size "
			"%zum;` in nginx",
			*client->server ? client->server : "a proxy", client->url,
			tally_digits_grouped(size).text, most_mib, most_mib);
}

static const char *remedy_for_status(long status, const char *message)
{
	if (status == 404)
		return "\n  give --collector its address alone, with no route after it";
	if (status / 100 == 3)
		return "\n  redirects are not followed: give --collector the final address";
	if (!message)
		return "\n  if a proxy stands before the collector, its log has the reason";
	if (status == 403 && strchr(message, '\n'))
		return strchr(message, '\n');
	if (status == 401 || status == 403)
		return "\n  give its ingest token with --collector-token-file";
	return status == 422 ? "\n  upgrade the collector" : "";
}

static void explain_status(const Client *client, size_t sent_bytes, const GByteArray *reply,
			   struct client_refusal *refusal, GError **error)
{
	g_autoptr(json_t) body = json_loadb((const char *)reply->data, reply->len, 0, NULL);
	const char *message =
		json_string_value(json_object_get(json_object_get(body, "error"), "message"));
	curl_off_t retry_after_s = 0;

	curl_easy_getinfo(client->transfer->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
	refusal->retry_after_ns = CLAMP(retry_after_s, 0, MAX_RETRY_AFTER_S) * NS_PER_S;
	refusal->by_collector = message && client->is_tally;
	if (refusal->status == 413 && !refusal->by_collector)
		explain_size_limit(client, sent_bytes, error);
	else
		tally_error_set(error, TALLY_ERROR_FAILED, "%s at %s answered %u: %.*s%s",
				message ? "the collector" : "the server", client->url,
				refusal->status, message ? (int)strcspn(message, "\n") : INT_MAX,
				message ?: "the reply is not Tally's",
				remedy_for_status(refusal->status, message));
}

GBytes *client_send(Client *client, const struct client_request *request,
		    struct client_refusal *refusal, GError **error)
{
	g_autofree char *url = g_strconcat(client->url, request->path, NULL);
	g_autoptr(Headers) headers = make_headers(client, request, error);
	g_autoptr(GByteArray) reply = g_byte_array_new();
	CURL *easy = client->transfer->easy;
	struct client_refusal unused;
	size_t size = 0;
	long status = 0, request_bytes = 0;

	refusal = refusal ?: &unused;
	*refusal = (struct client_refusal){ 0 };
	if (!headers)
		return NULL;
	if (request->body) {
		const void *data = g_bytes_get_data(request->body, &size);

		curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
		curl_easy_setopt(easy, CURLOPT_POSTFIELDS, data ?: "");
	} else {
		curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
	}
	curl_easy_setopt(easy, CURLOPT_URL, url);
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, reply);
	curl_easy_setopt(easy, CURLOPT_TIMEOUT,
			 (long)(request->patience_ns / NS_PER_S + size / SLOWEST_BYTES_PER_S));

	CURLcode result = tally_transfer_run(client->transfer);
	curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &request_bytes);
	refusal->connected = request_bytes > 0 && result != CURLE_ABORTED_BY_CALLBACK;
	if (client->impostor) {
		g_propagate_error(error, g_steal_pointer(&client->impostor));
		return NULL;
	}
	if (result != CURLE_OK) {
		explain_transfer(client, result, error);
		return NULL;
	}
	client->answered = true;
	curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
	refusal->status = status;
	if (status / 100 != 2) {
		explain_status(client, size, reply, refusal, error);
		return NULL;
	}
	return g_byte_array_free_to_bytes(g_steal_pointer(&reply));
}

json_t *client_send_json(Client *client, const struct client_request *request,
			 struct client_refusal *refusal, GError **error)
{
	g_autoptr(GBytes) body = client_send(client, request, refusal, error);

	if (!body)
		return NULL;

	g_autoptr(json_t) reply =
		json_loadb(g_bytes_get_data(body, NULL), g_bytes_get_size(body), 0, NULL);
	if (!json_is_object(reply)) {
		tally_error_set(error, TALLY_ERROR_FAILED, "%s does not answer as a collector does",
				client->url);
		return NULL;
	}
	return g_steal_pointer(&reply);
}
