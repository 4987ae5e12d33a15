#include "agent/perfdata/replay.h"

#include <xxhash.h>

#include "agent/capture/perf_source.h"
#include "agent/perfdata/deferred.h"
#include "agent/perfdata/naming.h"
#include "agent/perfdata/order.h"
#include "agent/perfdata/origin.h"
#include "agent/uplink/identity.h"

#define NO_READING UINT_MAX
#define MAX_DURATION_NS (NS_PER_S * 3600 * 24)
#define MAX_COUNTERS (4 * MIB)

typedef struct {
	const struct replay_options *options;
	PerfFile *file;
	struct origin origin;
	int64_t start_unix_ns;
	Identity *identity;
	char *capture;

	GArray *events;	    /* struct perf_row: the file's, less its dummies */
	unsigned *readings; /* for each of the file's, its index in `events` */
	Resolver *resolver;
	Tasks *tasks;
	Window *window;
	PerfSource *source;
	Deferred *deferred;
	GHashTable *counters; /* the last value of each that is read on samples */

	uint64_t windows, window_start_ns, now_ns, unreadable;
	GError *failure;
} Replay;

static void replay_clear(Replay *replay)
{
	g_clear_pointer(&replay->source, perf_source_free);
	g_clear_pointer(&replay->window, window_free);
	g_clear_pointer(&replay->tasks, tasks_free);
	g_clear_pointer(&replay->resolver, resolver_free);
	g_clear_pointer(&replay->identity, identity_unref);
	g_clear_pointer(&replay->file, perf_file_free);
	g_array_unref(replay->events);
	g_hash_table_unref(replay->counters);
	deferred_free(replay->deferred);
	g_free(replay->readings);
	g_free(replay->capture);
	g_clear_error(&replay->failure);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Replay, replay_clear)

/* perf opens a dummy event to follow processes and their mappings, and perf stat only counts. */
static bool is_dummy(const struct perf_file_event *event)
{
	const struct perf_event_attr *attr = &event->attr;

	return !event->samples &&
	       ((attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY) ||
		(!attr->sample_period && !(attr->sample_type & PERF_SAMPLE_READ)));
}

static void list_events(Replay *replay)
{
	const PerfFile *file = replay->file;

	replay->readings = g_new(unsigned, file->events->len);
	for (unsigned i = 0; i < file->events->len; i++) {
		struct perf_file_event *source = perf_file_event(file, i);
		uint64_t fields = source->attr.sample_type;

		replay->readings[i] = is_dummy(source) ? NO_READING : replay->events->len;
		if (is_dummy(source))
			continue;
		source->name = source->name ?: perf_name_of_attr(&source->attr);

		struct perf_row event = { source->name, source->group,
					  TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED) |
						  TALLY_FLAG(COUNT_UNKNOWN),
					  source->attr };

		event.flags |= source->attr.freq ? TALLY_FLAG(FREQUENCY) : 0;
		event.flags |= fields & PERF_SAMPLE_READ ? TALLY_FLAG(GROUP_READ) : 0;
		g_array_append_val(replay->events, event);
	}
	replay->resolver = resolver_new(false);
	replay->tasks = tasks_new(replay->resolver, NULL);
	replay->window = window_new(
		replay->tasks,
		&(struct label_options){ .source_labels = replay->identity->label_texts });
	replay->source =
		perf_source_new((const struct perf_row *)replay->events->data, replay->events->len,
				replay->window, replay->resolver, replay->tasks);
}

static bool make_identity(Replay *replay, GBytes *bytes, GError **error)
{
	const struct replay_options *options = replay->options;
	const char *host = replay->file->host;
	uint64_t content = XXH3_64bits(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));

	if (!host || !identity_check_host(host, NULL))
		host = "unknown";
	replay->identity = identity_new(NULL, options->host ?: host, options->labels, error);
	if (!replay->identity)
		return false;
	replay->capture =
		g_strdup(options->capture)
			?: g_strdup_printf("perf-%010" G_GINT64_MODIFIER "x", content >> 24);

	g_autofree char *names = g_strconcat(replay->capture, "\n", replay->identity->host, NULL);
	XXH128_hash_t run = XXH3_128bits_withSeed(names, strlen(names), content);

	memcpy(replay->identity->run_id, &run, TALLY_ID_BYTES);
	return true;
}

static void place_in_time(Replay *replay)
{
	const PerfFile *file = replay->file;
	uint64_t span_ns = MIN(file->last_ns - file->first_ns, (uint64_t)MAX_DURATION_NS);
	int64_t by_clock_ns = (int64_t)(file->wall_ns + file->first_ns - file->clock_ns);

	replay->window_start_ns = replay->now_ns = file->first_ns;
	replay->start_unix_ns = MAX(replay->options->modified_ns - (int64_t)span_ns, 1);
	if (file->has_wall_clock && by_clock_ns > 0 && by_clock_ns < INT64_MAX / 2)
		replay->start_unix_ns = by_clock_ns;
}

static void end_window(Replay *replay, bool last)
{
	const PerfFile *file = replay->file;
	Tally__HostState state = TALLY__HOST_STATE__INIT;

	perf_source_end_window(replay->source);

	Tally__Batch *batch = window_finish(replay->window);

	batch->window = ++replay->windows;
	batch->last = last;
	batch->start_unix_ns = replay->start_unix_ns + MIN(replay->window_start_ns - file->first_ns,
							   (uint64_t)MAX_DURATION_NS);
	batch->duration_ns =
		MIN(replay->now_ns - replay->window_start_ns, (uint64_t)MAX_DURATION_NS);
	state.kernel = tally_bytes(file->kernel);
	state.arch = tally_bytes(file->arch);
	state.cpus = MIN(file->cpus, TALLY_MAX_CPUS);
	batch->state = &state;
	identity_stamp(replay->identity, replay->capture, batch);
	batch->boot_id = tally_bytes(NULL);

	g_autoptr(GBytes) packed = tally_batch_pack(batch);

	batch->state = NULL;
	if (!replay->failure)
		replay->options->take(replay->options->context, packed, &replay->failure);
	window_next(replay->window);
	replay->window_start_ns = replay->now_ns;
}

/* As perf does: each counter that moved since this descriptor's last sample is a sample. */
static void add_group_read(Replay *replay, unsigned leader, struct record *record)
{
	const struct perf_event_attr *attr = &perf_file_event(replay->file, leader)->attr;
	uint64_t value;

	for (unsigned member = 0; leader + member < replay->file->events->len &&
				  record_read_value(attr, &record->sample, member, &value);
	     member++) {
		/* Each task of an inherited event has values of its own. */
		uint64_t counter[] = { record->id, member, attr->inherit ? record->tid : 0 };
		gpointer key = GSIZE_TO_POINTER(XXH3_64bits(counter, sizeof(counter)));
		uint64_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(replay->counters, key));
		unsigned reading = replay->readings[leader + member];

		if (!before && g_hash_table_size(replay->counters) >= MAX_COUNTERS) {
			replay->unreadable++;
			continue;
		}
		g_hash_table_insert(replay->counters, key, GSIZE_TO_POINTER(value));
		record->sample.period = value >= before ? value - before : value;
		if (record->sample.period && reading != NO_READING)
			perf_source_add(replay->source, reading, record);
	}
}

static void add_sample(Replay *replay, unsigned event, struct record *record)
{
	if (perf_file_is_timeless(record))
		record->time_ns = replay->now_ns;
	replay->now_ns = MAX(replay->now_ns, record->time_ns);
	if (!replay->origin.same_arch) {
		record->sample.regs_abi = PERF_SAMPLE_REGS_ABI_NONE;
		record->sample.stack = NULL;
		record->sample.regs = NULL;
		record->sample.stack_bytes = 0;
	}
	if (record->sample.read_words)
		add_group_read(replay, event, record);
	else if (replay->readings[event] != NO_READING)
		perf_source_add(replay->source, replay->readings[event], record);
	if (window_is_full(replay->window))
		end_window(replay, false);
}

/* A LOST record's id is of the next event to write, which may be a dummy. Totals are exact. */
static void add_loss(Replay *replay, unsigned event, const struct record *record)
{
	unsigned reading = replay->readings[event];

	if (record->type == PERF_RECORD_LOST && replay->file->has_lost_totals)
		return;
	if (reading == NO_READING && record->type == PERF_RECORD_LOST_SAMPLES)
		window_reading(replay->window, 0)->sideband_lost += record->lost;
	else
		perf_source_add(replay->source, reading == NO_READING ? 0 : reading, record);
}

static void play(void *context, const struct perf_event_header *header)
{
	Replay *replay = context;
	struct record record;
	unsigned event;

	if (!perf_file_parse(replay->file, header, &record, &event))
		return;
	switch (record.type) {
	case PERF_RECORD_SAMPLE:
		deferred_complete(replay->deferred, &record.sample);
		add_sample(replay, event, &record);
		break;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		add_loss(replay, event, &record);
		break;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		if (replay->readings[event] != NO_READING)
			perf_source_add(replay->source, replay->readings[event], &record);
		break;
	case PERF_RECORD_MMAP2:
		origin_identify(&replay->origin, replay->file, &record.mmap);
		G_GNUC_FALLTHROUGH;
	default:
		resolver_prepare(replay->resolver, &record);
		perf_source_apply(replay->source, &record);
	}
}

static bool play_all(Replay *replay, GError **error)
{
	g_autoptr(PerfStream) stream = perf_stream_new(replay->file->data);
	g_autoptr(Order) order = order_new(play, replay);
	g_autoptr(GError) damage = NULL;
	const struct perf_event_header *header;
	struct record record;
	unsigned event;

	while (!replay->failure && (header = perf_stream_next(stream, &damage))) {
		if (header->type == PERF_USER_FINISHED_ROUND)
			order_end_round(order);
		if (header->type >= PERF_USER_ATTR)
			continue;
		if (!perf_file_parse(replay->file, header, &record, &event))
			replay->unreadable++;
		else if (header->type == RECORD_CALLCHAIN_DEFERRED)
			replay->unreadable += !deferred_add(replay->deferred, header);
		else if (perf_file_is_lost_total(replay->file, &record, event))
			order_add(order, header, UINT64_MAX); /* once the period is known */
		else
			order_add(order, header, record.time_ns);
	}
	order_finish(order);
	end_window(replay, true);
	if (replay->failure || damage || replay->file->cut)
		return tally_fail(error, TALLY_ERROR_FAILED, "%s",
				  replay->failure ? replay->failure->message
						  : replay->file->cut ?: damage->message);
	return !replay->unreadable ||
	       tally_fail(error, TALLY_ERROR_FAILED,
			  "%s of its records are malformed, or of no known event",
			  tally_digits_grouped(replay->unreadable).text);
}

static void name_what_is_not_read(const Replay *replay)
{
	uint64_t fields = 0;

	for (unsigned i = 0; i < replay->events->len; i++)
		fields |= g_array_index(replay->events, struct perf_row, i).attr.sample_type;
	if (replay->file->trace)
		g_message("the file's %s data are not read; perf inject --itrace turns them into "
			  "samples",
			  replay->file->trace);
	if (replay->file->has_counts)
		g_message("the file's counts from perf stat are not read");
	if (fields & PERF_SAMPLE_BRANCH_STACK)
		g_message("the samples' branch records are not read");
	if (fields & PERF_SAMPLE_STACK_USER && !replay->origin.same_arch)
		g_message("the stack copies are not unwound here; report the file on an %s host",
			  replay->file->arch);
}

bool replay_perf_file(GBytes *bytes, const struct replay_options *options, GError **error)
{
	g_auto(Replay) replay = {
		.options = options,
		.file = perf_file_open(bytes, error),
		.events = g_array_new(false, false, sizeof(struct perf_row)),
		.deferred = deferred_new(),
		.counters = g_hash_table_new(NULL, NULL),
	};

	if (!replay.file || !make_identity(&replay, bytes, error))
		return false;
	replay.origin = origin_of(replay.file, options->modified_ns);
	place_in_time(&replay);
	list_events(&replay);
	name_what_is_not_read(&replay);
	if (!replay.events->len)
		return tally_fail(error, TALLY_ERROR_FAILED, "it has no event that samples");
	return play_all(&replay, error);
}
