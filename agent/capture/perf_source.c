#include "agent/capture/perf_source.h"

#include "agent/perf/bts.h"
#include "agent/perf/event.h"
#include "agent/perf/throttles.h"
#include "tally/wire/event.h"

/* What is known of one event, beyond what its reading holds. */
struct event_state {
	u128 seen_weight; /* of this window's samples, whatever became of them, and unscaled */
	/* Since the capture began. */
	uint64_t lost_in_records, lost_in_reads, lost_in_hardware, lost_reported;
	uint64_t longest_period;
	uint64_t
		nominal_period; /* that each sample should have now; 0 where the kernel varies it */
	Throttles *throttles;
	/* A clock's overlong samples, less the losses that they have been set against. */
	uint64_t carried_weight;
};

/* The members' values at one counter's previous sample. */
struct last_read {
	int64_t counter;
	uint64_t values[];
};

struct PerfSource {
	const struct perf_row *rows;
	size_t n_rows;
	Window *window;
	Resolver *resolver;
	Tasks *tasks;
	struct event_state *states;    /* and one more, for the records about tasks */
	GHashTable *last_reads;	       /* by thread, then by counter */
	const struct record *sampled;  /* while the window has its sample */
	struct sample_weight *weights; /* of that sample */
	const Tally__RuntimeGap *gap;  /* likewise */
};

static struct window_event describe(const struct perf_row *row)
{
	bool is_clock = event_is_clock(row->attr.type, row->attr.config);
	bool is_cpu_time = is_clock && !(row->flags & TALLY_FLAG(WALL_CLOCK));

	return (struct window_event){ row->name, row->group,
				      row->flags | (is_cpu_time ? TALLY_FLAG(CLOCK) : 0),
				      is_clock ? TALLY_UNIT_NS : TALLY_UNIT_COUNT,
				      TALLY__AGGREGATION__AGGREGATION_SUM };
}

static uint64_t nominal_period(const struct perf_event_attr *attr)
{
	if (!attr->freq)
		return attr->sample_period;
	return event_is_clock(attr->type, attr->config) && attr->sample_freq
		       ? NS_PER_S / attr->sample_freq
		       : 0;
}

PerfSource *perf_source_new(const struct perf_row *rows, size_t n_rows, Window *window,
			    Resolver *resolver, Tasks *tasks)
{
	PerfSource *source = g_new(PerfSource, 1);

	*source = (PerfSource){ rows, n_rows, window, resolver, tasks };
	source->gap = resolver ? resolver_runtime_gap(resolver) : NULL;
	source->states = g_new0(struct event_state, n_rows + 1);
	source->weights = g_new(struct sample_weight, n_rows);
	source->last_reads =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	for (size_t i = 0; i < n_rows; i++) {
		struct window_event event = describe(&rows[i]);

		window_add_event(window, &event);
		source->states[i].nominal_period = nominal_period(&rows[i].attr);
		source->states[i].throttles = throttles_new();
	}
	return source;
}

void perf_source_free(PerfSource *source)
{
	if (!source)
		return;
	for (size_t i = 0; i < source->n_rows; i++)
		throttles_free(source->states[i].throttles);
	g_free(source->states);
	g_free(source->weights);
	g_hash_table_unref(source->last_reads);
	g_free(source);
}

void perf_source_set_period(PerfSource *source, unsigned event, uint64_t period)
{
	source->states[event].nominal_period = period;
}

uint64_t perf_source_longest_period(const PerfSource *source, unsigned event)
{
	uint64_t nominal = source->states[event].nominal_period;

	return nominal ? nominal : MAX(source->states[event].longest_period, 1);
}

/* A task of another pid namespace also reads as pid 0, but only it has a user side. */
static bool is_idle(const struct record *record)
{
	const struct record_sample *sample = &record->sample;

	if (record->pid || record->tid || sample->regs_abi != PERF_SAMPLE_REGS_ABI_NONE ||
	    (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
		return false;
	for (size_t i = 0; i < sample->chain_length; i++)
		if (sample->chain[i] == PERF_CONTEXT_USER)
			return false;
	return true;
}

bool perf_source_excludes(const struct perf_row *event, const struct record *record)
{
	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
		return event->skip_user;
	return event->skip_kernel || (event->skip_idle && is_idle(record));
}

/* An inherited event has one id, but values of its own in each thread. */
static uint64_t *find_last_read(PerfSource *source, unsigned leader, const struct record *record)
{
	const struct perf_row *event = &source->rows[leader];
	void *thread = GUINT_TO_POINTER(event->flags & TALLY_FLAG(PER_TASK) ? record->tid : 0);
	GHashTable *counters = g_hash_table_lookup(source->last_reads, thread);
	int64_t counter = (int64_t)(record->id * source->n_rows + leader);

	if (!counters) {
		counters = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
		g_hash_table_insert(source->last_reads, thread, counters);
	}

	struct last_read *last = g_hash_table_lookup(counters, &counter);

	if (!last) {
		last = g_malloc0(sizeof(*last) + event->followers * sizeof(uint64_t));
		last->counter = counter;
		g_hash_table_add(counters, last);
	}
	return last->values;
}

/* Each member's progress since the leader's previous sample. Returns how many have made any. */
static size_t weigh_followers(PerfSource *source, unsigned leader, const struct record *record,
			      struct sample_weight *weights)
{
	const struct perf_row *event = &source->rows[leader];
	uint64_t *last = find_last_read(source, leader, record);
	unsigned member = 0;
	size_t n_weights = 0;
	uint64_t value;

	for (unsigned i = 1; i <= event->followers; i++, last++) {
		if (!(event[i].flags & TALLY_FLAG(OPENED)) ||
		    !record_read_value(&event->attr, &record->sample, ++member, &value))
			continue;
		uint64_t weight = value >= *last ? value - *last : value;

		*last = value;
		if (weight)
			weights[n_weights++] = (struct sample_weight){ leader + i, weight };
	}
	return n_weights;
}

static uint32_t add_stack(void *context, TallyBuilder *builder, Tally__Ending *ending)
{
	const PerfSource *source = context;

	return resolver_stack(source->resolver, source->sampled, builder, ending);
}

static void add_sample(PerfSource *source, unsigned index, const struct record *record,
		       enum sample_intent intent, double chance)
{
	const struct perf_row *event = &source->rows[index];
	struct event_state *state = &source->states[index];
	uint64_t nominal = state->nominal_period, weight = record->sample.period;
	struct sample sample = {
		.task = { record->pid, record->tid, record->time_ns, record->sample.cgroup_id,
			  is_idle(record),
			  event->flags & TALLY_FLAG(WALL_CLOCK) ? THREAD_RUNNING : THREAD_UNKNOWN },
		.cpu = record->cpu < TALLY_MAX_CPUS ? record->cpu : -1,
		.intent = perf_source_excludes(event, record) ? SAMPLE_EXCLUDED : intent,
		.chance = chance,
		.weights = source->weights,
		.n_weights = 1,
		.add_stack = add_stack,
		.context = source,
		.gap = source->gap,
	};

	throttles_see_sample(state->throttles, record->cpu, event->skip_idle && is_idle(record));
	state->longest_period = MAX(state->longest_period, weight);
	if (event_is_clock(event->attr.type, event->attr.config) && weight > nominal)
		state->carried_weight += weight - nominal;
	source->weights[0] = (struct sample_weight){ index, weight };
	if (event->followers)
		sample.n_weights += weigh_followers(source, index, record, source->weights + 1);
	for (size_t i = 0; i < sample.n_weights; i++)
		source->states[source->weights[i].event].seen_weight += source->weights[i].weight;
	source->sampled = record;
	window_add_sample(source->window, &sample);
}

void perf_source_add(PerfSource *source, unsigned event, const struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		add_sample(source, event, record, SAMPLE_WANTED, 0);
		break;
	case PERF_RECORD_LOST:
		source->states[event].lost_in_records += record->lost;
		break;
	case PERF_RECORD_LOST_SAMPLES:
		source->states[event].lost_in_hardware += record->lost;
		break;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		throttles_add(source->states[event].throttles, record);
		break;
	default:
		break;
	}
}

void perf_source_add_thinned(PerfSource *source, unsigned event, const struct record *sample,
			     double chance)
{
	add_sample(source, event, sample, SAMPLE_WANTED, chance);
}

void perf_source_shed(PerfSource *source, unsigned event, const struct record *sample)
{
	add_sample(source, event, sample, SAMPLE_SHED, 0);
}

static void distrust(PerfSource *source)
{
	resolver_distrust(source->resolver);
	tasks_distrust(source->tasks);
}

void perf_source_apply(PerfSource *source, const struct record *record)
{
	if (record->type == PERF_RECORD_LOST) {
		source->states[source->n_rows].lost_in_records += record->lost;
		distrust(source);
		return;
	}
	if (record->type == PERF_RECORD_EXIT && record->tid)
		g_hash_table_remove(source->last_reads, GUINT_TO_POINTER(record->tid));
	resolver_apply(source->resolver, record);
	tasks_apply(source->tasks, record);
}

void perf_source_set_lost(PerfSource *source, unsigned event, uint64_t total)
{
	source->states[event].lost_in_reads = total;
}

static uint64_t take_lost(struct event_state *state)
{
	uint64_t total =
		MAX(state->lost_in_records, state->lost_in_reads) + state->lost_in_hardware;
	uint64_t fresh = total - state->lost_reported;

	state->lost_reported = total;
	return fresh;
}

uint64_t perf_source_seen_weight(const PerfSource *source, unsigned event)
{
	return MIN(source->states[event].seen_weight, UINT64_MAX);
}

/* Where periods vary, a lost sample is taken to weigh as much as the mean of those that came. */
uint64_t perf_source_weigh_lost(const PerfSource *source, unsigned event, uint64_t lost)
{
	const Tally__Reading *reading = window_reading(source->window, event);
	u128 seen = (u128)reading->kept + reading->dropped + reading->excluded;
	u128 weight = seen && source->states[event].nominal_period <= 1
			      ? (u128)perf_source_seen_weight(source, event) * lost / seen
			      : (u128)lost * perf_source_longest_period(source, event);

	return MIN(weight, UINT64_MAX);
}

/* The kernel does not say how large they were. They held no more than the count leaves over. */
static uint64_t samples_of_lost_bursts(const PerfSource *source, unsigned event, uint64_t bursts)
{
	uint64_t count = window_reading(source->window, event)->count;
	uint64_t unseen = count - MIN(perf_source_seen_weight(source, event), count);

	return MAX(MIN(bursts * BTS_USUAL_BURST, unseen), bursts);
}

static void settle_losses(PerfSource *source, unsigned event)
{
	struct event_state *state = &source->states[event];
	Tally__Reading *reading = window_reading(source->window, event);

	reading->lost = take_lost(state);
	if (source->rows[event].uses_bts)
		reading->lost = samples_of_lost_bursts(source, event, reading->lost);
	reading->lost_weight = perf_source_weigh_lost(source, event, reading->lost);

	uint64_t carried = MIN(state->carried_weight, reading->lost_weight);

	reading->lost_weight -= carried;
	state->carried_weight -= carried;
}

void perf_source_pass_time(PerfSource *source, uint64_t now_ns)
{
	for (size_t i = 0; i < source->n_rows; i++)
		throttles_advance(source->states[i].throttles, now_ns);
}

static void settle_throttles(PerfSource *source, unsigned event)
{
	Tally__Reading *reading = window_reading(source->window, event);
	struct throttle_totals totals = throttles_take(source->states[event].throttles);
	unsigned leader = event;

	reading->throttles = totals.count;
	reading->throttled_ns = totals.duration_ns;
	reading->idle_throttled_ns = totals.idle_ns;
	/* From Linux 6.16 a throttle stops a whole group, and only its leader tells. */
	while (leader && source->rows[leader - 1].group == reading->group)
		leader--;
	if (reading->throttles)
		return;
	reading->throttles = window_reading(source->window, leader)->throttles;
	reading->throttled_ns = window_reading(source->window, leader)->throttled_ns;
}

void perf_source_end_window(PerfSource *source)
{
	uint64_t sideband_lost = take_lost(&source->states[source->n_rows]);

	for (unsigned i = 0; i < source->n_rows; i++) {
		if (!(source->rows[i].flags & TALLY_FLAG(SAMPLED)))
			continue;
		settle_losses(source, i);
		source->states[i].seen_weight = 0;
		settle_throttles(source, i);
		window_reading(source->window, i)->sideband_lost = sideband_lost;
	}
	if (sideband_lost)
		distrust(source);
}
