#include "agent/labels/labeller.h"

#include <stdio.h>

#include "agent/kubernetes/pods.h"
#include "agent/labels/limit.h"
#include "agent/labels/table.h"
#include "tally/base/text.h"
#include "tally/wire/facts.h"

/* One for each row of the table. */
struct column {
	bool is_sent;
	char *source_value; /* where a label of the source takes its place */
	struct value_limit limit;
};

struct Labeller {
	Tasks *tasks;
	const TallySelector *const *include;
	bool includes_by_cpu;
	struct column *columns;
	unsigned n_columns;
	TallyBuilder *builder;
	uint32_t window;

	/* Of the latest sample. */
	struct task task;
	struct label_cache *cache;
};

static bool check_label(const char *name, bool always_on, GError **error)
{
	const char *names[TALLY_MAX_LABELS + 2] = { TALLY_CPU_LABEL };

	for (unsigned row = 0, n = 1; row < label_table_size(); row++)
		if (!always_on || !label_table[row].on_demand)
			names[n++] = label_table[row].name;
	if (g_strv_contains(names, name))
		return true;
	if (label_row(name) >= 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the samples of an always-on capture have no label '%s'\n"
				  "  only recordings and captures on demand have it",
				  name);

	const char *nearest = tally_text_nearest(name, names);
	g_autofree char *all = g_strjoinv(", ", (char **)names);

	return tally_fail(error, TALLY_ERROR_INVALID, "samples have no label '%.64s'\n  %s %s",
			  name, nearest ? "the nearest is" : "include them by", nearest ?: all);
}

bool labeller_check_include(const char *selector, bool always_on, GError **error)
{
	g_autoptr(TallySelector) parsed = tally_selector_parse(selector, error);

	for (const char *const *name = tally_selector_labels(parsed); *name; name++)
		if (!check_label(*name, always_on, error))
			return false;
	return parsed;
}

static char *find_source_value(char *const *labels, const char *name)
{
	for (size_t length = strlen(name); labels && *labels; labels++)
		if (strncmp(*labels, name, length) == 0 && (*labels)[length] == '=')
			return g_strdup(*labels + length + 1);
	return NULL;
}

Labeller *labeller_new(Tasks *tasks, const struct label_options *options)
{
	Labeller *labeller = g_new0(Labeller, 1);
	const char *names[TALLY_MAX_LABELS + 1] = { NULL };

	labeller->n_columns = label_table_size();
	labeller->tasks = tasks;
	labeller->include = options->include && *options->include ? options->include : NULL;
	labeller->columns = g_new0(struct column, labeller->n_columns);
	for (unsigned row = 0; row < labeller->n_columns; row++) {
		const struct label *label = &label_table[row];
		struct column *column = &labeller->columns[row];

		names[row] = label->name;
		column->source_value = find_source_value(options->source_labels, label->name);
		column->is_sent = !column->source_value &&
				  !(label->on_demand && options->always_on) &&
				  (!label->of_wall_clock || options->wall_clock);
		column->limit.limit = label->limit;
	}
	for (const TallySelector *const *at = labeller->include; at && *at; at++) {
		labeller->includes_by_cpu |=
			g_strv_contains(tally_selector_labels(*at), TALLY_CPU_LABEL);
		if (tasks && tally_labels_may_be_late(tally_selector_labels(*at), names))
			tasks_note_filter(tasks);
	}
	return labeller;
}

void labeller_free(Labeller *labeller)
{
	if (!labeller)
		return;
	for (unsigned row = 0; row < labeller->n_columns; row++) {
		g_free(labeller->columns[row].source_value);
		value_limit_reset(&labeller->columns[row].limit);
	}
	g_free(labeller->columns);
	g_free(labeller);
}

void labeller_begin(Labeller *labeller, TallyBuilder *builder)
{
	const char *names[TALLY_MAX_LABELS + 1] = { NULL };

	for (unsigned row = 0, n = 0; row < labeller->n_columns; row++) {
		value_limit_reset(&labeller->columns[row].limit);
		if (labeller->columns[row].is_sent)
			names[n++] = label_table[row].name;
	}
	tally_builder_declare_labels(builder, names);
	labeller->builder = builder;
	labeller->window++;
}

static const char *value_of(unsigned row, const struct task *task, bool of_cgroup,
			    char buffer[LABEL_VALUE_SIZE])
{
	return of_cgroup && !label_table[row].of_cgroup ? "" : label_value(row, task, buffer);
}

static bool matches(const Labeller *labeller, const TallySelector *selector,
		    const struct task *task, int cpu, bool of_cgroup)
{
	char buffer[LABEL_VALUE_SIZE];

	for (const char *const *name = tally_selector_labels(selector); *name; name++) {
		int row = label_row(*name);

		if (row >= 0 &&
		    !tally_selector_accepts(selector, *name,
					    labeller->columns[row].source_value
						    ?: value_of(row, task, of_cgroup, buffer)))
			return false;
	}
	snprintf(buffer, sizeof(buffer), "%d", cpu);
	return tally_selector_accepts(selector, TALLY_CPU_LABEL, buffer);
}

static bool is_included(const Labeller *labeller, const struct task *task, int cpu, bool of_cgroup)
{
	const TallySelector *const *selector = labeller->include;

	while (selector && *selector && !matches(labeller, *selector, task, cpu, of_cgroup))
		selector++;
	return !selector || *selector;
}

bool labeller_selects(Labeller *labeller, const struct task_id *id, int cpu)
{
	struct label_cache *cache = labeller->cache =
		tasks_find(labeller->tasks, id, &labeller->task);

	if (cache->window != labeller->window)
		*cache = (struct label_cache){ labeller->window,
					       .is_included = is_included(labeller, &labeller->task,
									  cpu, false) };
	else if (labeller->includes_by_cpu)
		cache->is_included = is_included(labeller, &labeller->task, cpu, false);
	return cache->is_included;
}

uint32_t labeller_label_set(Labeller *labeller, bool *overflowed)
{
	struct label_cache *cache = labeller->cache;
	char buffers[TALLY_MAX_LABELS][LABEL_VALUE_SIZE];
	const char *values[TALLY_MAX_LABELS];

	*overflowed = false;
	if (cache->has_label_set)
		return cache->label_set;
	for (unsigned row = 0, n = 0; row < labeller->n_columns; row++) {
		struct column *column = &labeller->columns[row];

		if (!column->is_sent)
			continue;
		const char *value = label_value(row, &labeller->task, buffers[n]);
		bool fits = !*value || value_limit_takes(&column->limit, value);

		values[n++] = fits ? value : LABEL_OTHER;
		*overflowed |= !fits;
	}
	/* A value that was refused may yet earn its place, by further samples. */
	cache->has_label_set = !*overflowed;
	cache->label_set = tally_builder_add_label_set(labeller->builder, values);
	return cache->label_set;
}

const struct task *labeller_task(const Labeller *labeller)
{
	return &labeller->task;
}

uint32_t labeller_cgroup_label_set(Labeller *labeller, const struct task *task)
{
	char buffers[TALLY_MAX_LABELS][LABEL_VALUE_SIZE];
	const char *values[TALLY_MAX_LABELS];

	pods_look_up(task->cgroup, NULL);
	/* The names of what `include` leaves out must not leave the host. */
	bool is_named = is_included(labeller, task, -1, true);

	for (unsigned row = 0, n = 0; row < labeller->n_columns; row++) {
		if (!labeller->columns[row].is_sent)
			continue;
		values[n] = is_named ? value_of(row, task, true, buffers[n]) : NULL;
		n++;
	}
	return tally_builder_add_label_set(labeller->builder, values);
}
