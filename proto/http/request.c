/* What a handler sees: a request's parts, and the ways to answer it. */
#include "proto/http/request.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proto/http/errors.h"
#include "proto/http/stream.h"
#include "tally/base/list.h"
#include "tally/base/text.h"

struct outbox *outbox_new(int wake_fd)
{
	struct outbox *outbox = g_atomic_rc_box_new0(struct outbox);

	g_mutex_init(&outbox->lock);
	outbox->wake_fd = wake_fd;
	return outbox;
}

static void outbox_clear(void *data)
{
	struct outbox *outbox = data;

	g_mutex_clear(&outbox->lock);
	close(outbox->wake_fd);
}

TallyRequest *outbox_take(struct outbox *outbox)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&outbox->lock);

	return g_queue_pop_head(&outbox->requests);
}

void outbox_close(struct outbox *outbox)
{
	g_mutex_lock(&outbox->lock);
	outbox->closed = true;
	g_mutex_unlock(&outbox->lock);
	g_queue_clear_full(&outbox->requests, (GDestroyNotify)request_unref);
	g_atomic_rc_box_release_full(outbox, outbox_clear);
}

void outbox_post(struct outbox *outbox, TallyRequest *request)
{
	g_mutex_lock(&outbox->lock);
	if (!outbox->closed) {
		g_queue_push_tail(&outbox->requests, request_ref(request));
		eventfd_write(outbox->wake_fd, 1);
	}
	g_mutex_unlock(&outbox->lock);
}

TallyRequest *request_new(const char *method, const char *path, struct outbox *outbox)
{
	TallyRequest *request = g_atomic_rc_box_new0(TallyRequest);

	request->method = g_strdup(method);
	request->path = g_strdup(path);
	request->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	request->parameters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						    (GDestroyNotify)g_ptr_array_unref);
	request->incoming = g_byte_array_new();
	request->reply_headers = g_ptr_array_new_with_free_func(g_free);
	request->unix_ns = tally_unix_ns();
	request->outbox = g_atomic_rc_box_acquire(outbox);
	return request;
}

static void request_clear(void *data)
{
	TallyRequest *request = data;

	g_free(request->method);
	g_free(request->path);
	g_free(request->public.host);
	g_free(request->public.prefix);
	g_free(request->public.base_url);
	g_free(request->peer);
	g_free(request->host_scope);
	g_hash_table_unref(request->headers);
	g_hash_table_unref(request->parameters);
	g_free(request->empty_parameter);
	g_clear_pointer(&request->incoming, g_byte_array_unref);
	g_bytes_unref(request->body);
	g_ptr_array_unref(request->reply_headers);
	g_bytes_unref(request->reply_body);
	g_clear_pointer(&request->stream, stream_free);
	g_clear_error(&request->refusal);
	g_atomic_rc_box_release_full(request->outbox, outbox_clear);
}

TallyRequest *request_ref(TallyRequest *request)
{
	return g_atomic_rc_box_acquire(request);
}

void request_unref(TallyRequest *request)
{
	g_atomic_rc_box_release_full(request, request_clear);
}

void request_add_header(TallyRequest *request, const char *name, const char *value)
{
	g_hash_table_insert(request->headers, g_ascii_strdown(name, -1), g_strdup(value));
}

void request_add_parameter(TallyRequest *request, const char *name, const char *value)
{
	GPtrArray *values = g_hash_table_lookup(request->parameters, name);

	if (!values) {
		values = tally_list_new(g_free);
		g_hash_table_insert(request->parameters, g_strdup(name), values);
	}
	if (value && *value)
		tally_list_add(values, g_strdup(value));
	else if (*name && !request->empty_parameter)
		request->empty_parameter = g_strdup(name);
}

const char *tally_request_empty_parameter(const TallyRequest *request)
{
	return request->empty_parameter;
}

const char *const *tally_request_parameters(const TallyRequest *request, const char *name)
{
	static const char *const none[] = { NULL };
	const GPtrArray *values = g_hash_table_lookup(request->parameters, name);

	return values && values->len ? (const char *const *)values->pdata : none;
}

const char *tally_request_parameter(const TallyRequest *request, const char *name)
{
	return tally_request_parameters(request, name)[0];
}

const char *tally_request_header(const TallyRequest *request, const char *lower_case_name)
{
	return g_hash_table_lookup(request->headers, lower_case_name);
}

const char *tally_request_id(const TallyRequest *request)
{
	return request->id;
}

GBytes *tally_request_body(const TallyRequest *request)
{
	return request->body;
}

json_t *tally_request_json(const TallyRequest *request, GError **error)
{
	size_t size;
	const char *text = g_bytes_get_data(request->body, &size);
	size_t bom = tally_text_bom_size(text, size);
	json_error_t cause;
	g_autoptr(json_t) value =
		json_loadb(size ? text + bom : "", size - bom, JSON_REJECT_DUPLICATES, &cause);

	if (!value)
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the body is not JSON: line %d, column %d: %s\n"
				"  send an object in UTF-8, such as {\"duration\": \"30s\"}",
				cause.line, cause.column, cause.text);
	else if (!json_is_object(value))
		tally_error_set(error, TALLY_ERROR_INVALID, "the body must be a JSON object");
	return json_is_object(value) ? g_steal_pointer(&value) : NULL;
}

const char *tally_request_base_url(const TallyRequest *request)
{
	return request->public.base_url;
}

const char *tally_request_host_scope(const TallyRequest *request)
{
	return request->host_scope;
}

int64_t tally_request_unix_ns(const TallyRequest *request)
{
	return request->unix_ns;
}

bool tally_request_client_disconnected(const TallyRequest *request)
{
	return poll(&(struct pollfd){ request->socket_fd, POLLRDHUP }, 1, 0) > 0;
}

void tally_request_defer(TallyRequest *request)
{
	request_ref(request)->deferred = true;
}

void tally_reply_header(TallyRequest *request, const char *name, const char *value)
{
	g_ptr_array_add(request->reply_headers, g_strdup(name));
	g_ptr_array_add(request->reply_headers, g_strdelimit(g_strdup(value), "\r\n", ' '));
}

void tally_reply_location(TallyRequest *request, const char *path)
{
	g_autofree char *location = g_strconcat(request->public.prefix, path, NULL);

	tally_reply_header(request, "Location", location);
}

bool request_is_admin_action(const TallyRequest *request)
{
	const struct tally_route *spec = request->route->spec;

	return spec->access == ACCESS_ADMIN &&
	       (spec->is_action || !g_str_equal(spec->method, "GET"));
}

static void log_admin_action(const TallyRequest *request, unsigned status)
{
	const char *client = tally_request_header(request, "x-forwarded-for");
	g_autofree char *path = tally_text_printable(request->path);

	g_message("admin action at %s from %s: %s %.300s answered %u%s%.200s",
		  tally_time_text(request->unix_ns).text, request->peer, request->method, path,
		  status, client ? ", forwarded for " : "", client ?: "");
}

void tally_reply(TallyRequest *request, unsigned status, const char *content_type, GBytes *body)
{
	if (request_is_admin_action(request))
		log_admin_action(request, status);
	request->status = status;
	request->reply_body = body ? body : g_bytes_new(NULL, 0);
	if (content_type)
		tally_reply_header(request, "Content-Type", content_type);
	outbox_post(request->outbox, request);
	if (request->deferred)
		request_unref(request);
}

GBytes *request_json_body(json_t *value)
{
	GString *text = g_string_new(NULL);

	tally_json_dump(text, value, false);
	json_decref(value);
	return g_string_free_to_bytes(text);
}

void tally_reply_json(TallyRequest *request, unsigned status, json_t *value)
{
	tally_reply(request, status, "application/json", request_json_body(value));
}

struct tally_error_reply request_error_reply(const TallyRequest *request, const GError *error)
{
	struct tally_error_reply reply = { error_status(error), "application/json" };

	if (request->route && request->route->spec->write_error)
		request->route->spec->write_error(request, error, &reply);
	else
		reply.body = request_json_body(json_pack("{s:{s:s,s:o}}", "error", "code",
							 error_code(error), "message",
							 tally_json_text(error->message)));
	return reply;
}

void tally_reply_error(TallyRequest *request, const GError *error)
{
	struct tally_error_reply reply = request_error_reply(request, error);

	tally_reply(request, reply.status, reply.content_type, reply.body);
}

bool tally_get_health(TallyRequest *request, void *context, GError **error)
{
	tally_reply(request, 200, "text/plain; charset=utf-8", g_bytes_new_static("ok\n", 3));
	return true;
}
