/*
 * A watch that starts from resource version 0 is served from the API server's cache, and begins
 * with an event for each pod that exists. So one kind of request both lists and follows, and a
 * watch that ends for any reason is simply started again.
 */
#include "agent/kubernetes/watch.h"

#include <errno.h>
#include <unistd.h>

#include "agent/kubernetes/events.h"
#include "agent/kubernetes/pods.h"
#include "agent/uplink/backoff.h"
#include "tally/base/log.h"
#include "tally/base/thread.h"
#include "tally/base/transfer.h"
#include "tally/http/http.h"
#include "tally/http/metrics.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"
/* A pod's spec may hold passwords in its environment, so the agent does not ask for it. */
#define ACCEPT_METADATA "Accept: application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
#define NOT_FINISHED "status.phase!=Succeeded,status.phase!=Failed"
/* The server ends a watch after one to two times this. One that stalls is given up soon after. */
#define WATCH_SECONDS 300
#define GRACE_SECONDS 30
/* Only a watch that lasts this long shows that a fault is over. */
#define STEADY_NS (10 * NS_PER_S)
#define MAX_REFUSAL_BYTES (4 * KIB)

struct PodWatch {
	char *url, *token_file, *node;
	GStrv keys;
	TallyTransfer *transfer;
	TallyThread *thread;

	/* The thread's own. */
	struct events events;
	GString *refusal; /* the body of a reply other than 200 */
	GError *ending;	  /* the error event that ended the stream */
	struct tally_log_limit log_limit;

	GMutex lock;
	bool is_connected;
	uint64_t failures, skipped;
	char *problem;
};

static long reply_status(PodWatch *watch)
{
	long status = 0;

	curl_easy_getinfo(watch->transfer->easy, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t take_header(char *line, size_t size, size_t count, void *context)
{
	PodWatch *watch = context;

	if (reply_status(watch) != 200 || watch->is_connected)
		return count;
	pods_begin_listing();
	g_mutex_lock(&watch->lock);
	watch->is_connected = true;
	g_clear_pointer(&watch->problem, g_free);
	g_mutex_unlock(&watch->lock);
	if (tally_log_limit_reset(&watch->log_limit))
		g_message("the Kubernetes API at %s answers again", watch->url);
	return count;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
	PodWatch *watch = context;

	if (!watch->is_connected) {
		g_string_append_len(watch->refusal, bytes, (gssize)count);
		return watch->refusal->len > MAX_REFUSAL_BYTES ? 0 : count;
	}

	bool goes_on = events_read(&watch->events, bytes, count, &watch->ending);

	g_mutex_lock(&watch->lock);
	watch->skipped = watch->events.skipped;
	g_mutex_unlock(&watch->lock);
	return goes_on ? count : 0;
}

static bool explain_refusal(PodWatch *watch, GError **error)
{
	g_autoptr(json_t) body = json_loads(watch->refusal->str, 0, NULL);
	long status = reply_status(watch);

	return tally_fail(error, TALLY_ERROR_FAILED, "it answered %ld: %.300s%s", status,
			  json_string_value(json_object_get(body, "message"))
				  ?: "the reply is not Kubernetes's",
			  status == 403	  ? "\n  let the agent's service account watch pods"
			  : status == 401 ? "\n  give a valid token with --kubernetes-token-file"
					  : "");
}

/* Returns when the stream ends. The token is read each time, because the kubelet rotates it. */
static bool follow(PodWatch *watch, GError **error)
{
	g_autofree char *token =
		watch->token_file ? tally_token_read(watch->token_file, error) : NULL;

	if (watch->token_file && !token)
		return false;

	CURL *easy = watch->transfer->easy;
	long seconds = g_random_int_range(WATCH_SECONDS, 2 * WATCH_SECONDS);
	g_autofree char *fields = g_strdup_printf("spec.nodeName=%s," NOT_FINISHED, watch->node);
	g_autofree char *escaped = g_uri_escape_string(fields, NULL, false);
	g_autofree char *url = g_strdup_printf(
		"%s/api/v1/pods?watch=true&resourceVersion=0&timeoutSeconds=%ld&fieldSelector=%s",
		watch->url, seconds, escaped);
	g_autofree char *credentials = g_strconcat("Authorization: Bearer ", token, NULL);
	struct curl_slist authorization = { credentials };
	struct curl_slist headers = { ACCEPT_METADATA, token ? &authorization : NULL };

	curl_easy_setopt(easy, CURLOPT_URL, url);
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, &headers);
	curl_easy_setopt(easy, CURLOPT_TIMEOUT, seconds + GRACE_SECONDS);
	g_string_truncate(watch->refusal, 0);

	CURLcode result = tally_transfer_run(watch->transfer);

	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, NULL);
	events_clear(&watch->events);
	if (watch->ending) {
		g_propagate_error(error, g_steal_pointer(&watch->ending));
		return false;
	}
	if (!watch->is_connected && (result == CURLE_OK || watch->refusal->len))
		return explain_refusal(watch, error);
	return result == CURLE_OK ||
	       tally_fail(error, TALLY_ERROR_UNAVAILABLE, "%s%s",
			  tally_transfer_problem(watch->transfer, result),
			  result == CURLE_PEER_FAILED_VERIFICATION
				  ? "\n  name its authority with --kubernetes-ca-file"
				  : "");
}

static void note_end(PodWatch *watch, const GError *error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);

	watch->is_connected = false;
	if (!error)
		return;
	watch->failures++;
	g_free(watch->problem);
	watch->problem = g_strdup(error->message);
	tally_warn_limited(
		&watch->log_limit,
		"new pods lack labels, since the Kubernetes API at %s cannot be watched: %s",
		watch->url, error->message);
}

static void keep_watching(TallyThread *thread, void *context)
{
	PodWatch *watch = context;
	struct backoff backoff = { NS_PER_S, 30 * NS_PER_S };
	int64_t next_ns = 0;

	while (tally_thread_sleep_until(thread, next_ns)) {
		g_autoptr(GError) error = NULL;
		int64_t start_ns = tally_monotonic_ns();
		bool ended_well = follow(watch, &error);
		bool was_steady =
			watch->is_connected && tally_monotonic_ns() - start_ns > STEADY_NS;

		note_end(watch, tally_thread_is_stopping(thread) ? NULL : error);
		if (was_steady)
			backoff.failures = 0;
		if (!ended_well || !was_steady)
			next_ns = tally_monotonic_ns() + backoff_next(&backoff, 0);
	}
}

static char *url_within_pod(GError **error)
{
	const char *host = g_getenv("KUBERNETES_SERVICE_HOST");
	const char *port = g_getenv("KUBERNETES_SERVICE_PORT");

	if (host && port)
		return g_strdup_printf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s",
				       host, port);
	tally_error_set(
		error, TALLY_ERROR_INVALID,
		"--kubernetes cannot find the API server, since the agent is not in a pod\n"
		"  give --kubernetes-url, --kubernetes-token-file and --kubernetes-ca-file");
	return NULL;
}

static bool check_file(const char *path, const char *flag, GError **error)
{
	return !path || eaccess(path, R_OK) == 0 ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "--kubernetes cannot read %s: %s\n"
			  "  mount the pod's service account, or name another file with %s",
			  path, g_strerror(errno), flag);
}

PodWatch *pod_watch_start(const struct kubernetes_options *options, const char *host,
			  GError **error)
{
	/* The pod's own token goes to no address but the one that Kubernetes gave. */
	const char *token_file = options->token_file
					 ?: options->url ? NULL
							 : SERVICE_ACCOUNT "token";
	const char *ca_file = options->ca_file ?: options->url ? NULL : SERVICE_ACCOUNT "ca.crt";
	g_autofree char *url = g_strdup(options->url) ?: url_within_pod(error);
	g_autofree char *node = g_ascii_strdown(options->node ?: g_getenv("NODE_NAME") ?: host, -1);

	if (!url || !kubernetes_check_url(url, error) || !kubernetes_check_node(node, error) ||
	    !check_file(token_file, "--kubernetes-token-file", error) ||
	    !check_file(ca_file, "--kubernetes-ca-file", error))
		return NULL;

	TallyTransfer *transfer = tally_transfer_new(ca_file, error);

	if (!transfer)
		return NULL;
	while (g_str_has_suffix(url, "/"))
		url[strlen(url) - 1] = '\0';

	PodWatch *watch = g_new(PodWatch, 1);

	*watch = (PodWatch){ g_steal_pointer(&url),
			     g_strdup(token_file),
			     g_steal_pointer(&node),
			     g_new0(char *, MAX_POD_LABELS + 1),
			     transfer,
			     .refusal = g_string_new(NULL) };
	for (size_t i = 0; options->pod_labels && options->pod_labels[i]; i++)
		watch->keys[i] = g_strdup(pod_label_key(options->pod_labels[i]));
	watch->events.keys = (const char *const *)watch->keys;
	curl_easy_setopt(transfer->easy, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(transfer->easy, CURLOPT_HEADERDATA, watch);
	curl_easy_setopt(transfer->easy, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(transfer->easy, CURLOPT_WRITEDATA, watch);
	g_mutex_init(&watch->lock);
	pods_expect_workloads();
	watch->thread = tally_thread_start("tally-pods", keep_watching, watch);
	return watch;
}

void pod_watch_stop(PodWatch *watch)
{
	if (!watch)
		return;
	tally_thread_ask_to_stop(watch->thread);
	tally_transfer_interrupt(watch->transfer);
	tally_thread_join(watch->thread);

	tally_transfer_free(watch->transfer);
	g_string_free(watch->refusal, true);
	g_mutex_clear(&watch->lock);
	g_strfreev(watch->keys);
	g_free(watch->url);
	g_free(watch->token_file);
	g_free(watch->node);
	g_free(watch->problem);
	g_free(watch);
}

json_t *pod_watch_json(PodWatch *watch)
{
	if (!watch)
		return json_null();

	struct pod_totals totals = pods_totals();
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);

	return json_pack("{so ss sb so sI sI so}", "url", tally_json_text(watch->url), "node",
			 watch->node, "connected", watch->is_connected, "pods",
			 watch->is_connected ? json_integer(totals.listed) : json_null(),
			 "failures", (json_int_t)watch->failures, "skipped",
			 (json_int_t)watch->skipped + (json_int_t)totals.refused, "problem",
			 tally_json_text(watch->problem));
}

void pod_watch_metrics(PodWatch *watch, GString *out)
{
	/* The table can also fill from the log folders, with no watch. */
	uint64_t skipped = pods_totals().refused;

	if (watch) {
		G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);

		tally_metric(out, "tally_agent_kubernetes_connected",
			     "Whether the API server is sending this node's pods.",
			     watch->is_connected);
		tally_metric(out, "tally_agent_kubernetes_failures_total", "Watches that failed.",
			     watch->failures);
		skipped += watch->skipped;
	}
	tally_metric(out, "tally_agent_kubernetes_skipped_total",
		     "Events and names that were unreadable, too large, or too many.", skipped);
}
