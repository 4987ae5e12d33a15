#include "collector/store/span.h"

#include "collector/store/admission.h"
#include "collector/store/digest.h"
#include "collector/store/pack.h"
#include "tally/base/list.h"

static Span *span_new(void)
{
	Span *span = g_new0(Span, 1);

	span->events = tally_list_new(NULL);
	span->sampled_events = tally_list_new(NULL);
	span->view.events = (const char *const *)span->events->pdata;
	span->view.sampled_events = (const char *const *)span->sampled_events->pdata;
	span->measures = g_array_new(false, false, sizeof(struct store_measure));
	span->text = g_string_chunk_new(256);
	return span;
}

void span_free(Span *span)
{
	g_ptr_array_unref(span->events);
	g_ptr_array_unref(span->sampled_events);
	g_array_unref(span->measures);
	g_string_chunk_free(span->text);
	g_free(span);
}

/* Adds the event to a sorted list, and returns its place there; -1 if it was there already. */
static int insert_name(Span *span, GPtrArray *names, const char *event)
{
	int at = names->len;

	while (at && strcmp(names->pdata[at - 1], event) > 0)
		at--;
	if (at && g_str_equal(names->pdata[at - 1], event))
		return -1;
	tally_list_insert(names, at, g_string_chunk_insert(span->text, event));
	return at;
}

static void add_event(Span *span, const char *event, struct store_measure measure, bool sampled)
{
	int at = insert_name(span, span->events, event);

	if (at >= 0) {
		measure.unit = g_string_chunk_insert(span->text, measure.unit);
		g_array_insert_val(span->measures, at, measure);
	}
	if (sampled)
		insert_name(span, span->sampled_events, event);
	span->view.events = (const char *const *)span->events->pdata;
	span->view.sampled_events = (const char *const *)span->sampled_events->pdata;
	span->view.measures = (const struct store_measure *)span->measures->data;
}

static void add_events(Span *span, const struct store_span *other)
{
	for (size_t i = 0; other->events[i]; i++)
		add_event(span, other->events[i], other->measures[i],
			  g_strv_contains(other->sampled_events, other->events[i]));
}

static struct store_measure measure_of(const Tally__Reading *reading)
{
	return (struct store_measure){ tally_str(reading->weight_unit), reading->aggregation };
}

const struct store_measure *span_measure(const Span *span, const char *event)
{
	for (unsigned i = 0; i < span->events->len; i++)
		if (g_str_equal(span->events->pdata[i], event))
			return &span->view.measures[i];
	return NULL;
}

bool span_check_measures(const Span *span, struct store_item *item)
{
	const Tally__Batch *message = item->batch->message;

	/* Version 1 states no units, so a difference there is only one between two guesses. */
	for (size_t i = 0; message->version > 1 && i < message->n_readings; i++) {
		const char *event = tally_str(message->readings[i]->event);
		const struct store_measure *known = span_measure(span, event);
		struct store_measure measure = measure_of(message->readings[i]);

		if (known &&
		    (!g_str_equal(known->unit, measure.unit) ||
		     known->aggregation != measure.aggregation) &&
		    digest_is_primary(message, i))
			return admission_refuse(
				item,
				"its %s has another unit or aggregation than earlier in "
				"its run, where the unit was %s; start a new run",
				event, known->unit);
	}
	return true;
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
	/* An exported batch may be many windows, and its source's own span came before it. */
	span->view.window_ns = message->exported ? 0 : message->duration_ns;
	span->view.last_end_ns = message->start_unix_ns + (int64_t)message->duration_ns;
	span->view.ended = message->last;
	for (size_t i = 0; i < message->n_readings; i++) {
		const Tally__Reading *reading = message->readings[i];

		if (digest_is_primary(message, i))
			add_event(span, tally_str(reading->event), measure_of(reading),
				  reading->flags & TALLY_FLAG(SAMPLED));
	}
	/* The sequence numbers of pushed batches are in no order. */
	set_latest(span, message->pushed ? (uint64_t)item->received_unix_ns : message->sequence,
		   &(struct store_span){ .received_unix_ns = item->received_unix_ns,
					 .skew_ns = item->skew_ns,
					 .boot_id = tally_str(message->boot_id),
					 .agent_version = tally_str(state->agent_version),
					 .kernel = tally_str(state->kernel),
					 .arch = tally_str(state->arch),
					 .cpus = state->cpus });
	return span;
}

Span *span_from(const struct load_source *source)
{
	Span *span = span_new();

	span->view.first_start_ns = source->span.first_start_ns;
	span->view.last_end_ns = source->span.last_end_ns;
	span->view.window_ns = source->span.window_ns;
	span->view.ended = source->span.ended;
	span->last_start_ns = source->last_start_ns;
	add_events(span, &source->span);
	set_latest(span, source->sequence, &source->span);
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
	add_events(span, &other->view);
	if (other->sequence > span->sequence)
		set_latest(span, other->sequence, &other->view);
}

static void pack_events(const Span *span, GString *out)
{
	const struct store_span *view = &span->view;

	tally_varint_append(out, span->events->len);
	for (unsigned i = 0; i < span->events->len; i++) {
		pack_string(out, view->events[i]);
		pack_string(out, view->measures[i].unit);
		tally_varint_append(out, view->measures[i].aggregation);
		tally_varint_append(out, g_strv_contains(view->sampled_events, view->events[i]));
	}
}

void span_pack(const Span *span, GString *out)
{
	const struct store_span *view = &span->view;

	pack_signed(out, view->first_start_ns);
	pack_signed(out, span->last_start_ns);
	pack_signed(out, view->last_end_ns);
	pack_signed(out, view->window_ns);
	tally_varint_append(out, view->ended);
	pack_events(span, out);
	pack_signed(out, view->received_unix_ns);
	pack_signed(out, view->skew_ns);
	tally_varint_append(out, view->cpus);
	pack_string(out, view->boot_id);
	pack_string(out, view->agent_version);
	pack_string(out, view->kernel);
	pack_string(out, view->arch);
	tally_varint_append(out, span->sequence);
}

static void unpack_events(Span *span, struct cursor *cursor)
{
	for (uint64_t left = cursor_varint(cursor); left && !cursor->failed; left--) {
		const char *event = cursor_string(cursor);
		struct store_measure measure = { cursor_string(cursor) };

		measure.aggregation = cursor_varint(cursor);
		add_event(span, event, measure, cursor_varint(cursor));
	}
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
	unpack_events(span, &cursor);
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
