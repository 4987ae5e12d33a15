#include "agent/capture/window.h"

/*
 * From this weight up, rounding a scaled weight to the nearest whole one errs too little to matter.
 */
#define HEAVY_WEIGHT 10000

enum fate { FATE_KEPT, FATE_EXCLUDED, FATE_SHED, FATE_FILTERED, FATE_DROPPED };

struct Window {
	GArray *events; /* of struct window_event */
	Labeller *labeller;
	TallyBuilder *builder;
	bool has_filter;
	struct window_watcher watcher;
};

static void add_reading(Window *window, const struct window_event *event)
{
	Tally__Reading *reading = tally_builder_add_reading(window->builder, event->name);

	reading->group = event->group;
	reading->flags = event->flags;
	reading->weight_unit = tally_bytes(event->unit);
	reading->aggregation = event->aggregation;
}

static void open_builder(Window *window)
{
	window->builder = tally_builder_new();
	labeller_begin(window->labeller, window->builder);
	for (unsigned i = 0; i < window->events->len; i++)
		add_reading(window, &g_array_index(window->events, struct window_event, i));
}

Window *window_new(Tasks *tasks, const struct label_options *labels)
{
	Window *window = g_new0(Window, 1);

	window->events = g_array_new(false, false, sizeof(struct window_event));
	window->labeller = labeller_new(tasks, labels);
	window->has_filter = labels->include && *labels->include;
	open_builder(window);
	return window;
}

void window_free(Window *window)
{
	if (!window)
		return;
	g_array_unref(window->events);
	labeller_free(window->labeller);
	tally_builder_free(window->builder);
	g_free(window);
}

unsigned window_add_event(Window *window, const struct window_event *event)
{
	g_array_append_vals(window->events, event, 1);
	add_reading(window, event);
	return window->events->len - 1;
}

unsigned window_n_events(const Window *window)
{
	return window->events->len;
}

Tally__Reading *window_reading(Window *window, unsigned event)
{
	return tally_builder_reading(window->builder, event);
}

bool window_is_full(const Window *window)
{
	return tally_builder_bytes(window->builder) > WINDOW_FULL_BYTES;
}

bool window_selects(Window *window, const struct task_id *task)
{
	return !window->has_filter || labeller_selects(window->labeller, task, -1);
}

static enum fate decide(Window *window, const struct sample *sample)
{
	bool shed = sample->intent == SAMPLE_SHED;

	if (sample->intent == SAMPLE_EXCLUDED)
		return FATE_EXCLUDED;
	/* No kept sample stands for a shed one that the filter would have rejected. */
	if ((!shed || window->has_filter) &&
	    !labeller_selects(window->labeller, &sample->task, sample->cpu))
		return FATE_FILTERED;
	if (tally_builder_bytes(window->builder) > WINDOW_FULL_BYTES / 2 * 3)
		return FATE_DROPPED;
	return shed ? FATE_SHED : FATE_KEPT;
}

static void count_unkept(Tally__Reading *reading, enum fate fate, uint64_t count, uint64_t weight)
{
	if (fate == FATE_EXCLUDED) {
		reading->excluded += count;
		reading->excluded_weight += weight;
		return;
	}
	reading->dropped += count;
	reading->dropped_weight += weight;
	if (fate == FATE_SHED) {
		reading->shed += count;
		reading->thinned_weight += weight;
	} else if (fate == FATE_FILTERED) {
		reading->filtered += count;
		reading->filtered_weight += weight;
	}
}

/* A light weight is rounded up or down at random, so that it is right on average. */
static uint64_t scale_up(uint64_t weight, double chance)
{
	if (chance <= 0 || chance >= 1)
		return weight;

	long double scaled =
		(long double)weight / chance + (weight < HEAVY_WEIGHT ? g_random_double() : 0.5);

	return scaled < (long double)UINT64_MAX ? (uint64_t)scaled : UINT64_MAX;
}

void window_add_sample(Window *window, const struct sample *sample)
{
	struct tally_sample row = { .cpu = sample->cpu, .count = 1 + sample->repeats };
	enum fate fate = decide(window, sample);
	bool overflowed = false;

	if (fate == FATE_KEPT) {
		row.label_set = labeller_label_set(window->labeller, &overflowed);
		row.node = sample->add_stack(sample->context, window->builder, &row.ending);
	}
	for (size_t i = 0; i < sample->n_weights; i++) {
		unsigned event = sample->weights[i].event;
		uint64_t weight = sample->weights[i].weight;
		Tally__Reading *reading = window_reading(window, event);

		row.weight = scale_up(weight, sample->chance);
		if (window->watcher.see && event == window->watcher.event &&
		    (fate == FATE_KEPT || fate == FATE_FILTERED))
			window->watcher.see(window->watcher.context,
					    labeller_task(window->labeller),
					    fate == FATE_KEPT ? row.weight : weight);
		if (fate != FATE_KEPT || !tally_builder_add_sample(window->builder, event, &row)) {
			count_unkept(reading, fate, row.count, weight);
			continue;
		}
		if (row.weight > weight)
			tally_builder_add_estimated(window->builder, event, row.label_set,
						    row.weight - weight);
		if (sample->gap && *sample->gap)
			tally_builder_add_runtime_gap(window->builder, event, row.label_set,
						      *sample->gap, row.count);
		if (overflowed) {
			reading->overflowed += row.count;
			reading->overflowed_weight += row.weight;
		}
	}
}

void window_watch(Window *window, const struct window_watcher *watcher)
{
	window->watcher = *watcher;
}

uint32_t window_cgroup_label_set(Window *window, const struct task *task)
{
	return labeller_cgroup_label_set(window->labeller, task);
}

void window_add_count(Window *window, unsigned event, const struct tally_count *count)
{
	tally_builder_add_count(window->builder, event, count);
}

Tally__Batch *window_finish(Window *window)
{
	return tally_builder_finish(window->builder);
}

void window_next(Window *window)
{
	tally_builder_free(window->builder);
	open_builder(window);
}
