#include "collector/query/counter_rows.h"

#include "tally/base/intern.h"

/* The sums that a label set has of a counter: SUM_COUNT to SUM_UNSCHEDULED_NS. */
#define COUNT_SUMS (SUM_UNSCHEDULED_NS - SUM_COUNT + 1)

/* What a label set takes from its source's reading of an event in a bucket. */
struct windows {
	uint64_t source_id, event;
	int64_t bucket_ns;
	uint64_t covered_ns, snapshots, start_ns, end_ns;
};

/* The sum of the current source's label sets that fall into one group. */
struct cell {
	uint64_t event, group;
	int64_t bucket_ns;
	u128 sums[COUNT_SUMS];
};

typedef struct Pass {
	const struct counter_reader *reader;
	bool *split; /* for each event */
	counter_row_fn each;
	void *context;

	struct tally_intern windows, cells;
	const struct source_info *source; /* of the cells */
} Pass;

static void init_cells(Pass *pass)
{
	tally_intern_init(&pass->cells, offsetof(struct cell, bucket_ns) + sizeof(int64_t),
			  sizeof(struct cell));
}

static void pass_clear(Pass *pass)
{
	tally_intern_clear(&pass->windows);
	tally_intern_clear(&pass->cells);
	g_free(pass->split);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pass, pass_clear)

bool counter_rows_are_split(const struct counter_reader *reader, size_t event)
{
	const SourceList *sources = reader->sources;

	if (!counter_events_at(reader->events, event)->has_label_sets)
		return false;
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (source->readings &&
		    (selection_narrows(sources->selection, &source->identity) ||
		     grouping_mask(reader->grouping, source->identity.sample_labels)))
			return true;
	}
	return false;
}

/* False for a group that the reader's slots do not have. */
static bool find_group(const struct counter_reader *reader, const struct store_source *source,
		       const struct tally_label_set *set, size_t *group)
{
	*group = grouping_add_labels(reader->grouping, source, set);
	if (!reader->slots)
		return true;
	if (*group >= reader->n_slots)
		return false;
	*group = reader->slots[*group];
	return true;
}

static bool check_size(const Pass *pass, GError **error)
{
	const struct counter_reader *reader = pass->reader;

	return selection_check(reader->sources->selection,
			       reader->sources->bytes + grouping_bytes(reader->grouping) +
				       tally_intern_bytes(&pass->windows) +
				       tally_intern_bytes(&pass->cells),
			       error);
}

static bool add_reading(void *context, const struct store_facts *facts, GError **error)
{
	Pass *pass = context;
	const struct counter_reader *reader = pass->reader;
	const struct source_info *source = source_list_find(reader->sources, facts->source->id);
	ptrdiff_t event = counter_events_find(reader->events, facts->event);
	struct counter_row row = { source, event, .bucket_ns = facts->bucket_ns };

	if (!facts->primary || event < 0 || !source || !source->readings)
		return true;
	if (pass->split[event] && facts->facts.flags & TALLY_FLAG(BY_LABEL_SET)) {
		struct windows key = { facts->source->id, event, facts->bucket_ns };
		uint32_t index = tally_intern_add(&pass->windows, &key);
		struct windows *windows = tally_intern_row(&pass->windows, index);

		windows->covered_ns += facts->facts.sum[SUM_COVERED_NS];
		windows->snapshots += facts->facts.sum[SUM_SNAPSHOTS];
		windows->start_ns =
			MIN(windows->start_ns ?: UINT64_MAX, facts->facts.low[LOW_START_NS]);
		windows->end_ns = MAX(windows->end_ns, facts->facts.high[HIGH_END_NS]);
		return check_size(pass, error);
	}
	/* A whole host's count must not be added to that of one label set of other hosts. */
	if (pass->split[event] &&
	    !selection_accepts_unlabelled(reader->sources->selection, facts->source))
		return true;
	row.facts = facts->facts;
	if (find_group(reader, facts->source, NULL, &row.group))
		pass->each(pass->context, &row);
	return true;
}

static void flush_cells(Pass *pass)
{
	for (uint32_t i = 0; i < pass->cells.n_rows; i++) {
		const struct cell *cell = tally_intern_row(&pass->cells, i);
		struct windows key = { pass->source->identity.id, cell->event, cell->bucket_ns };
		uint32_t index = tally_intern_find(&pass->windows, &key);
		struct counter_row row = { pass->source, cell->event, cell->group,
					   cell->bucket_ns };
		const struct windows *windows;

		/* Its batch arrived after the readings were read. */
		if (index == TALLY_ABSENT)
			continue;
		windows = tally_intern_row(&pass->windows, index);
		row.facts.flags = TALLY_FLAG(OPENED);
		row.facts.sum[SUM_COVERED_NS] = windows->covered_ns;
		row.facts.sum[SUM_SNAPSHOTS] = windows->snapshots;
		row.facts.low[LOW_START_NS] = windows->start_ns;
		row.facts.high[HIGH_END_NS] = windows->end_ns;
		memcpy(&row.facts.sum[SUM_COUNT], cell->sums, sizeof(cell->sums));
		pass->each(pass->context, &row);
	}
	tally_intern_clear(&pass->cells);
	init_cells(pass);
}

/* The store gives one source's rows together, so only that source's cells are held. */
static bool add_label_set(void *context, const struct store_series_facts *facts, GError **error)
{
	Pass *pass = context;
	const struct counter_reader *reader = pass->reader;
	const struct source_info *source = source_list_find(reader->sources, facts->source->id);
	ptrdiff_t event = counter_events_find(reader->events, facts->event);
	struct cell *cell;
	uint32_t index;
	size_t group;

	if (!(facts->facts.flags & TALLY_FLAG(OPENED)) || event < 0 || !pass->split[event] ||
	    !source || !find_group(reader, facts->source, &facts->labels, &group))
		return true;
	if (source != pass->source)
		flush_cells(pass);
	pass->source = source;
	index = tally_intern_add(&pass->cells, &(struct cell){ event, group, facts->bucket_ns });
	cell = tally_intern_row(&pass->cells, index);
	for (size_t i = 0; i < COUNT_SUMS; i++)
		cell->sums[i] += facts->facts.sum[SUM_COUNT + i];
	return check_size(pass, error);
}

bool counter_rows_read(const struct counter_reader *reader, const struct store_query *query,
		       counter_row_fn each, void *context, GError **error)
{
	size_t n_events = reader->events->inputs->len;
	g_auto(Pass) pass = { reader, g_new0(bool, n_events + 1), each, context };
	Store *store = reader->sources->selection->context->store;

	tally_intern_init(&pass.windows, offsetof(struct windows, covered_ns),
			  sizeof(struct windows));
	init_cells(&pass);
	for (size_t event = 0; event < n_events; event++)
		pass.split[event] = counter_rows_are_split(reader, event);
	if (!store_facts(store, query, add_reading, &pass, error) ||
	    (pass.windows.n_rows && !store_series_facts(store, query, add_label_set, &pass, error)))
		return false;
	flush_cells(&pass);
	return true;
}
