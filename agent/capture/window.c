#include "agent/capture/window.h"

#include <stdio.h>

#include "agent/perf/event.h"

/* A throttle ends at the next tick, and a tick is at most this long. */
#define TICK_NS (10 * NS_PER_MS)

enum fate { FATE_KEPT, FATE_EXCLUDED, FATE_SHED, FATE_FILTERED, FATE_DROPPED };

/* What is known of one event, beyond what its reading holds. */
struct account {
	/* Since the capture began. */
	uint64_t lost_in_records, lost_in_reads, lost_in_hardware, lost_reported;
	uint64_t longest_period;
	GArray *throttled_since_ns; /* by CPU, plus one; 0 while it is not throttled */
	/* A clock's overlong samples, less the losses that they have been set against. */
	uint64_t carried_weight;
};

/* The members' values at one counter's previous sample. */
struct last_read {
	int64_t counter;
	uint64_t values[];
};

struct Window {
	const struct window_event *events;
	size_t n_events;
	Resolver *resolver;
	const TallySelector *const *include;
	TallyBuilder *builder;
	struct account *accounts; /* and one more, for the records of window_apply() */
	GHashTable *last_reads;	  /* by thread, then by counter */
};

static void open_builder(Window *window)
{
	window->builder = tally_builder_new();
	for (size_t i = 0; i < window->n_events; i++) {
		const struct window_event *event = &window->events[i];
		Tally__Reading *reading = tally_builder_add_reading(window->builder, event->name);

		reading->group = event->group;
		reading->flags = event->flags;
		if (event_is_clock(event->attr.type, event->attr.config))
			reading->flags |= TALLY_FLAG(CLOCK);
	}
}

Window *window_new(const struct window_event *events, size_t n_events, Resolver *resolver,
		   const TallySelector *const *include)
{
	Window *window = g_new(Window, 1);

	*window = (Window){ events, n_events, resolver, include && *include ? include : NULL };
	window->accounts = g_new0(struct account, n_events + 1);
	window->last_reads =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	for (size_t i = 0; i < n_events; i++)
		window->accounts[i].throttled_since_ns = g_array_new(false, true, sizeof(uint64_t));
	open_builder(window);
	return window;
}

void window_free(Window *window)
{
	if (!window)
		return;
	for (size_t i = 0; i < window->n_events; i++)
		g_array_unref(window->accounts[i].throttled_since_ns);
	g_free(window->accounts);
	g_hash_table_unref(window->last_reads);
	tally_builder_free(window->builder);
	g_free(window);
}

Tally__Reading *window_reading(Window *window, unsigned event)
{
	return tally_builder_reading(window->builder, event);
}

/* The period that each sample should have; 0 where the kernel varies it. */
static uint64_t nominal_period(const struct perf_event_attr *attr)
{
	if (!attr->freq)
		return attr->sample_period;
	return event_is_clock(attr->type, attr->config) && attr->sample_freq
		       ? NS_PER_S / attr->sample_freq
		       : 0;
}

uint64_t window_longest_period(const Window *window, unsigned event)
{
	uint64_t nominal = nominal_period(&window->events[event].attr);

	return nominal ? nominal : MAX(window->accounts[event].longest_period, 1);
}

bool window_is_full(const Window *window)
{
	return tally_builder_bytes(window->builder) > WINDOW_FULL_BYTES;
}

/* A task of another pid namespace also reads as pid 0, but only it has a user side. */
static bool is_idle(const struct record *record)
{
	const struct record_sample *sample = &record->sample;

	if (record->pid || record->tid || sample->regs_abi != PERF_SAMPLE_REGS_ABI_NONE)
		return false;
	for (size_t i = 0; i < sample->chain_length; i++)
		if (sample->chain[i] == PERF_CONTEXT_USER)
			return false;
	return true;
}

static bool is_unwanted(const struct window_event *event, const struct record *record)
{
	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
		return event->skip_user;
	return event->skip_kernel || (event->skip_idle && is_idle(record));
}

static bool is_selected(const TallySelector *selector, const struct tally_context *context, int cpu)
{
	char number[16];
	const char *labels[][2] = { { "comm", context->comm }, { "cgroup", context->cgroup },
				    { "unit", context->unit }, { "container", context->container },
				    { "pod", context->pod },   { "cpu", number } };

	snprintf(number, sizeof(number), "%d", cpu);
	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		if (!tally_selector_accepts(selector, labels[i][0],
					    labels[i][1] ? labels[i][1] : ""))
			return false;
	return true;
}

/* Finds the context and the stack of a sample that is to be kept. */
static enum fate resolve(Window *window, const struct record *record, struct tally_sample *sample)
{
	const struct tally_context *context = resolver_context(window->resolver, record);
	const TallySelector *const *selector = window->include;

	while (selector && *selector && !is_selected(*selector, context, record->cpu))
		selector++;
	if (selector && !*selector)
		return FATE_FILTERED;
	if (tally_builder_bytes(window->builder) > WINDOW_FULL_BYTES / 2 * 3)
		return FATE_DROPPED;
	sample->context = tally_builder_add_context(window->builder, context);
	sample->node = resolver_stack(window->resolver, record, window->builder, &sample->ending);
	return FATE_KEPT;
}

static void tally(Window *window, unsigned event, enum fate fate, const struct tally_sample *sample)
{
	Tally__Reading *reading = window_reading(window, event);

	if (fate == FATE_KEPT && tally_builder_add_sample(window->builder, event, sample))
		return;
	if (fate == FATE_EXCLUDED) {
		reading->excluded++;
		reading->excluded_weight += sample->weight;
		return;
	}
	reading->dropped++;
	reading->dropped_weight += sample->weight;
	reading->shed += fate == FATE_SHED;
	reading->filtered += fate == FATE_FILTERED;
}

/* An inherited event has one id, but values of its own in each thread. */
static uint64_t *find_last_read(Window *window, unsigned leader, const struct record *record)
{
	const struct window_event *event = &window->events[leader];
	void *thread = GUINT_TO_POINTER(event->flags & TALLY_FLAG(PER_TASK) ? record->tid : 0);
	GHashTable *counters = g_hash_table_lookup(window->last_reads, thread);
	int64_t counter = (int64_t)(record->id * window->n_events + leader);

	if (!counters) {
		counters = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
		g_hash_table_insert(window->last_reads, thread, counters);
	}

	struct last_read *last = g_hash_table_lookup(counters, &counter);

	if (!last) {
		last = g_malloc0(sizeof(*last) + event->followers * sizeof(uint64_t));
		last->counter = counter;
		g_hash_table_add(counters, last);
	}
	return last->values;
}

/* Each member's progress since the leader's previous sample shares the fate of this one. */
static void tally_followers(Window *window, unsigned leader, const struct record *record,
			    enum fate fate, struct tally_sample sample)
{
	const struct window_event *event = &window->events[leader];
	uint64_t *last = find_last_read(window, leader, record);
	unsigned member = 0;
	uint64_t value;

	for (unsigned i = 1; i <= event->followers; i++, last++) {
		if (!(event[i].flags & TALLY_FLAG(OPENED)) ||
		    !record_read_value(&event->attr, &record->sample, ++member, &value))
			continue;
		sample.weight = value >= *last ? value - *last : value;
		*last = value;
		if (sample.weight)
			tally(window, leader + i, fate, &sample);
	}
}

static void add_sample(Window *window, unsigned index, const struct record *record, bool shed)
{
	const struct window_event *event = &window->events[index];
	struct account *account = &window->accounts[index];
	uint64_t nominal = nominal_period(&event->attr);
	struct tally_sample sample = { .cpu = record->cpu < TALLY_MAX_CPUS ? record->cpu : -1,
				       .count = 1,
				       .weight = record->sample.period };
	enum fate fate = is_unwanted(event, record) ? FATE_EXCLUDED
			 : shed			    ? FATE_SHED
						    : resolve(window, record, &sample);

	account->longest_period = MAX(account->longest_period, sample.weight);
	if (event_is_clock(event->attr.type, event->attr.config) && sample.weight > nominal)
		account->carried_weight += sample.weight - nominal;
	tally(window, index, fate, &sample);
	if (event->followers)
		tally_followers(window, index, record, fate, sample);
}

/* A throttle that no record ends belongs to a task that left the CPU before the tick. */
static void add_throttle(Window *window, unsigned event, const struct record *record)
{
	GArray *by_cpu = window->accounts[event].throttled_since_ns;
	unsigned slot = record->cpu < TALLY_MAX_CPUS ? record->cpu + 1 : 0;
	Tally__Reading *reading = window_reading(window, event);
	bool begins = record->type == PERF_RECORD_THROTTLE;

	if (slot >= by_cpu->len)
		g_array_set_size(by_cpu, slot + 1);

	uint64_t *since_ns = &g_array_index(by_cpu, uint64_t, slot);

	if (*since_ns && record->time_ns > *since_ns)
		reading->throttled_ns += begins ? MIN(record->time_ns - *since_ns, TICK_NS)
						: record->time_ns - *since_ns;
	reading->throttles += begins;
	*since_ns = begins ? record->time_ns : 0;
}

void window_add(Window *window, unsigned event, const struct record *record)
{
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		add_sample(window, event, record, false);
		break;
	case PERF_RECORD_LOST:
		window->accounts[event].lost_in_records += record->lost;
		break;
	case PERF_RECORD_LOST_SAMPLES:
		window->accounts[event].lost_in_hardware += record->lost;
		break;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		add_throttle(window, event, record);
		break;
	default:
		break;
	}
}

void window_shed(Window *window, unsigned event, const struct record *sample)
{
	add_sample(window, event, sample, true);
}

void window_apply(Window *window, const struct record *record)
{
	if (record->type == PERF_RECORD_LOST) {
		window->accounts[window->n_events].lost_in_records += record->lost;
		resolver_distrust(window->resolver);
		return;
	}
	if (record->type == PERF_RECORD_EXIT && record->tid)
		g_hash_table_remove(window->last_reads, GUINT_TO_POINTER(record->tid));
	resolver_apply(window->resolver, record);
}

void window_set_lost(Window *window, unsigned event, uint64_t total)
{
	window->accounts[event].lost_in_reads = total;
}

static uint64_t take_lost(struct account *account)
{
	uint64_t total =
		MAX(account->lost_in_records, account->lost_in_reads) + account->lost_in_hardware;
	uint64_t fresh = total - account->lost_reported;

	account->lost_reported = total;
	return fresh;
}

/* Where periods vary, a lost sample is taken to weigh as much as the mean of those that came. */
static uint64_t weigh_lost(const Window *window, unsigned event, const Tally__Reading *reading)
{
	uint64_t nominal = nominal_period(&window->events[event].attr);
	u128 seen = (u128)reading->kept + reading->dropped + reading->excluded;
	u128 seen_weight =
		(u128)reading->kept_weight + reading->dropped_weight + reading->excluded_weight;
	u128 weight = seen && nominal <= 1
			      ? seen_weight * reading->lost / seen
			      : (u128)reading->lost * window_longest_period(window, event);

	return MIN(weight, UINT64_MAX);
}

static void settle_losses(Window *window, unsigned event)
{
	struct account *account = &window->accounts[event];
	Tally__Reading *reading = window_reading(window, event);

	reading->lost = take_lost(account);
	reading->lost_weight = weigh_lost(window, event, reading);

	uint64_t carried = MIN(account->carried_weight, reading->lost_weight);

	reading->lost_weight -= carried;
	account->carried_weight -= carried;
}

/* From Linux 6.16 a throttle stops a whole group, and only its leader tells. */
static void share_throttles(Window *window, unsigned event)
{
	Tally__Reading *reading = window_reading(window, event);
	unsigned leader = event;

	while (leader && window->events[leader - 1].group == reading->group)
		leader--;
	if (reading->throttles)
		return;
	reading->throttles = window_reading(window, leader)->throttles;
	reading->throttled_ns = window_reading(window, leader)->throttled_ns;
}

Tally__Batch *window_finish(Window *window)
{
	uint64_t sideband_lost = take_lost(&window->accounts[window->n_events]);

	for (unsigned i = 0; i < window->n_events; i++) {
		if (!(window->events[i].flags & TALLY_FLAG(SAMPLED)))
			continue;
		settle_losses(window, i);
		share_throttles(window, i);
		window_reading(window, i)->sideband_lost = sideband_lost;
	}
	if (sideband_lost)
		resolver_distrust(window->resolver);
	return tally_builder_finish(window->builder);
}

void window_next(Window *window)
{
	tally_builder_free(window->builder);
	open_builder(window);
}
