#include "collector/api/pyroscope/call.h"

#include "collector/api/v1/reply.h"
#include "tally/base/text.h"

#define MAX_DECODED_BYTES (4 * MIB)

Call call_begin(TallyRequest *request, const struct query_context *context)
{
	const char *timeout = tally_request_header(request, "connect-timeout-ms");
	guint64 most_ms = context->timeout_ns / NS_PER_MS, timeout_ms = most_ms;

	if (timeout && most_ms)
		g_ascii_string_to_unsigned(timeout, 10, 1, most_ms, &timeout_ms, NULL);
	return (Call){ request, context, tally_monotonic_ns() + (int64_t)timeout_ms * NS_PER_MS,
		       tally_arena_new(MAX_DECODED_BYTES), tally_arena_new(SIZE_MAX) };
}

void call_clear(Call *call)
{
	tally_arena_free(call->in);
	tally_arena_free(call->out);
}

void *call_read(const Call *call, const ProtobufCMessageDescriptor *type, GError **error)
{
	return tally_connect_read(call->request, type, call->in, error);
}

bool call_check(const Call *call, size_t bytes, GError **error)
{
	struct store_query limits = { .deadline_ns = call->deadline_ns,
				      .max_bytes = call->context->max_bytes };

	return store_query_check(&limits, bytes, error);
}

bool call_reply(const Call *call, const void *message, const Answer *answer, GError **error)
{
	/* Past the deadline a selector stops matching. */
	if (!call_check(call, 0, error))
		return false;
	if (answer)
		reply_add_audit_headers(call->request, answer->audit);
	return tally_connect_reply(call->request, message, call->context->max_bytes / 2, error);
}

bool call_refuse_stack_filter(const Querier__StackTraceSelector *selector, const char *what,
			      GError **error)
{
	return !selector || !protobuf_c_message_get_packed_size(&selector->base) ||
	       tally_fail(error, TALLY_ERROR_UNSUPPORTED,
			  "Tally does not filter %s by its stacks here\n"
			  "  leave out the filter, or use focus and ignore in a /v1 query",
			  what);
}

static struct tally_digits time_text(int64_t unix_ms)
{
	return tally_time_text(CLAMP(unix_ms, 0, TALLY_MAX_UNIX_NS / NS_PER_MS) * NS_PER_MS);
}

Selection *call_select(const Call *call, struct selection_text text, struct call_range range,
		       GError **error)
{
	struct tally_digits from = time_text(range.start_ms), to = time_text(range.end_ms);
	Selection *selection;

	text.from = range.start_ms || range.end_ms ? from.text : NULL;
	text.to = range.end_ms ? to.text : NULL;
	selection =
		selection_new(call->context, &text, tally_request_unix_ns(call->request), error);
	if (selection)
		selection->query.deadline_ns = call->deadline_ns;
	if (selection && selection->match)
		tally_selector_set_deadline(selection->match, call->deadline_ns);
	return selection;
}

char *call_text(const Call *call, const char *bytes)
{
	g_autofree char *text = tally_text_utf8(bytes);

	return memcpy(tally_arena_alloc(call->out, strlen(text)), text, strlen(text));
}

Querier__LabelPair *call_label_pair(const Call *call, const char *name, const char *value)
{
	Querier__LabelPair *pair = CALL_NEW(call, label_pair);

	pair->name = call_text(call, name);
	pair->value = call_text(call, value);
	return pair;
}
