#include "collector/store/span.h"

#include "collector/store/pack.h"

static Span *span_new(void)
{
	Span *span = g_new0(Span, 1);

	span->events = g_ptr_array_new_null_terminated(8, NULL, true);
	span->sampled_events = g_ptr_array_new_null_terminated(2, NULL, true);
	span->view.events = (const char *const *)span->events->pdata;
	span->view.sampled_events = (const char *const *)span->sampled_events->pdata;
	span->text = g_string_chunk_new(256);
	return span;
}

void span_free(Span *span)
{
	g_ptr_array_unref(span->events);
	g_ptr_array_unref(span->sampled_events);
	g_string_chunk_free(span->text);
	g_free(span);
}

static void add_event(Span *span, GPtrArray *events, const char *event)
{
	unsigned at = events->len;

	while (at && strcmp(events->pdata[at - 1], event) > 0)
		at--;
	if (at && g_str_equal(events->pdata[at - 1], event))
		return;
	g_ptr_array_insert(events, at, g_string_chunk_insert(span->text, event));
	span->view.events = (const char *const *)span->events->pdata;
	span->view.sampled_events = (const char *const *)span->sampled_events->pdata;
}

/* Copies the fields that are of the latest batch. */
static void set_latest(Span *span, uint64_t sequence, const struct store_span *latest)
{
	span->sequence = sequence;
	span->view.received_unix_ns = latest->received_unix_ns;
	span->view.skew_ns = latest->skew_ns;
	span->view.cpus = latest->cpus;
	span->view.boot_id = g_string_chunk_insert(span->text, latest->boot_id);
	span->view.agent_version = g_string_chunk_insert(span->text, latest->agent_version);
	span->view.kernel = g_string_chunk_insert(span->text, latest->kernel);
	span->view.arch = g_string_chunk_insert(span->text, latest->arch);
}

Span *span_of(const struct store_item *item)
{
	static const Tally__HostState unknown = TALLY__HOST_STATE__INIT;
	const Tally__Batch *message = item->batch->message;
	const Tally__HostState *state = message->state ? message->state : &unknown;
	Span *span = span_new();

	span->view.first_start_ns = span->last_start_ns = message->start_unix_ns;
	span->view.window_ns = message->duration_ns;
	span->view.last_end_ns = message->start_unix_ns + span->view.window_ns;
	span->view.ended = message->last;
	for (size_t i = 0; i < message->n_readings; i++) {
		const Tally__Reading *reading = message->readings[i];

		add_event(span, span->events, tally_str(reading->event));
		if (reading->flags & TALLY_FLAG(SAMPLED))
			add_event(span, span->sampled_events, tally_str(reading->event));
	}
	set_latest(span, message->sequence,
		   &(struct store_span){ .received_unix_ns = item->received_unix_ns,
					 .skew_ns = item->skew_ns,
					 .boot_id = tally_str(message->boot_id),
					 .agent_version = tally_str(state->agent_version),
					 .kernel = tally_str(state->kernel),
					 .arch = tally_str(state->arch),
					 .cpus = state->cpus });
	return span;
}

void span_merge(Span *span, const Span *other)
{
	struct store_span *view = &span->view;

	view->first_start_ns = MIN(view->first_start_ns, other->view.first_start_ns);
	view->last_end_ns = MAX(view->last_end_ns, other->view.last_end_ns);
	view->window_ns = MAX(view->window_ns, other->view.window_ns);
	view->ended |= other->view.ended;
	span->last_start_ns = MAX(span->last_start_ns, other->last_start_ns);
	for (unsigned i = 0; i < other->events->len; i++)
		add_event(span, span->events, other->events->pdata[i]);
	for (unsigned i = 0; i < other->sampled_events->len; i++)
		add_event(span, span->sampled_events, other->sampled_events->pdata[i]);
	if (other->sequence > span->sequence)
		set_latest(span, other->sequence, &other->view);
}

static void pack_events(const GPtrArray *events, GString *out)
{
	pack_varint(out, events->len);
	for (unsigned i = 0; i < events->len; i++)
		pack_string(out, events->pdata[i]);
}

void span_pack(const Span *span, GString *out)
{
	const struct store_span *view = &span->view;

	pack_signed(out, view->first_start_ns);
	pack_signed(out, span->last_start_ns);
	pack_signed(out, view->last_end_ns);
	pack_signed(out, view->window_ns);
	pack_varint(out, view->ended);
	pack_events(span->events, out);
	pack_events(span->sampled_events, out);
	pack_signed(out, view->received_unix_ns);
	pack_signed(out, view->skew_ns);
	pack_varint(out, view->cpus);
	pack_string(out, view->boot_id);
	pack_string(out, view->agent_version);
	pack_string(out, view->kernel);
	pack_string(out, view->arch);
	pack_varint(out, span->sequence);
}

static void unpack_events(Span *span, GPtrArray *events, struct cursor *cursor)
{
	for (uint64_t left = cursor_varint(cursor); left && !cursor->failed; left--)
		add_event(span, events, cursor_string(cursor));
}

Span *span_unpack(const void *data, size_t size, GError **error)
{
	struct cursor cursor = cursor_over(data, size);
	g_autoptr(Span) span = span_new();
	struct store_span latest;

	span->view.first_start_ns = unpack_signed(&cursor);
	span->last_start_ns = unpack_signed(&cursor);
	span->view.last_end_ns = unpack_signed(&cursor);
	span->view.window_ns = unpack_signed(&cursor);
	span->view.ended = cursor_varint(&cursor);
	unpack_events(span, span->events, &cursor);
	unpack_events(span, span->sampled_events, &cursor);
	latest.received_unix_ns = unpack_signed(&cursor);
	latest.skew_ns = unpack_signed(&cursor);
	latest.cpus = cursor_varint(&cursor);
	latest.boot_id = cursor_string(&cursor);
	latest.agent_version = cursor_string(&cursor);
	latest.kernel = cursor_string(&cursor);
	latest.arch = cursor_string(&cursor);
	set_latest(span, cursor_varint(&cursor), &latest);
	if (cursor.failed) {
		unpack_fail(error, "span");
		return NULL;
	}
	return g_steal_pointer(&span);
}
