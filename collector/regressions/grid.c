#include "collector/regressions/grid.h"

#include <math.h>

#include "collector/query/symbolizer.h"
#include "collector/store/labels.h"
#include "collector/store/rollup/cost_scan.h"
#include "collector/store/rollup/cost_table.h"
#include "collector/store/rollup/read.h"

#define NO_GROUP SIZE_MAX

/* A stack that waits for its functions' names. */
struct pending {
	uint32_t group, bucket, node;
	float weight;
};

struct reader {
	const struct grid_query *query;
	const Selection *selection;
	Grid *grid;
	Symbolizer *symbolizer;

	/* Of the table in hand: */
	const struct source_info *source;
	bool selects_services;
	size_t group, bucket;
	uint32_t previous;

	GArray *pending;
	uint64_t n_stacks;
};

void grid_free(Grid *grid)
{
	for (size_t i = 0; i < grid->groups->len; i++) {
		g_free(grid_group(grid, i)->weights);
		g_array_unref(grid_group(grid, i)->series);
	}
	for (uint32_t i = 0; i < grid->series.n_rows; i++)
		g_free(((struct grid_series *)tally_intern_row(&grid->series, i))->weights[0]);
	grouping_clear(&grid->grouping);
	g_array_unref(grid->groups);
	tally_intern_clear(&grid->series);
	tally_profile_free(grid->names);
	g_free(grid);
}

static bool check_memory(const struct reader *reader, size_t more, GError **error)
{
	const Grid *grid = reader->grid;
	size_t cells = grid->series.n_rows * sizeof(float) + grid->groups->len * sizeof(double);

	return selection_check(
		reader->selection,
		2 * cells * grid->range.n_buckets + tally_intern_bytes(&grid->series) +
			tally_profile_bytes(grid->names) + grouping_bytes(&grid->grouping) + more,
		error);
}

/* Adds to the group with these values, and returns it. NO_GROUP if it is not wanted. */
static size_t add_to_group(const struct reader *reader, const char *const *values, size_t bucket,
			   double samples, double weight)
{
	Grid *grid = reader->grid;
	size_t group, n = grid->range.n_buckets;

	for (size_t i = 0; reader->query->only_group && i < grid->grouping.n_labels; i++)
		if (!g_str_equal(values[i], reader->query->only_group[i]))
			return NO_GROUP;
	group = grouping_add(&grid->grouping, values);
	if (group == grid->groups->len) {
		double *cells = g_new0(double, 2 * n);
		struct grid_group added = { cells, cells + n,
					    g_array_new(false, false, sizeof(uint32_t)) };

		g_array_append_val(grid->groups, added);
	}
	grid_group(grid, group)->weights[bucket] += weight;
	grid_group(grid, group)->samples[bucket] += samples;
	return group;
}

static struct grid_series *series_at(const Grid *grid, uint32_t index)
{
	return tally_intern_row(&grid->series, index);
}

static uint32_t add_series(Grid *grid, uint32_t group, uint32_t name)
{
	uint32_t index = tally_intern_add(&grid->series, (const uint32_t[]){ group, name });
	struct grid_series *series = series_at(grid, index);

	if (!series->weights[0]) {
		series->weights[0] = g_new0(float, TALLY_MEASURES * grid->range.n_buckets);
		series->weights[1] = series->weights[0] + grid->range.n_buckets;
		g_array_append_val(grid_group(grid, group)->series, index);
	}
	return index;
}

static void note_depth(struct grid_series *series, unsigned depth)
{
	if (depth && (!series->depth || depth < series->depth))
		series->depth = depth;
}

static size_t bucket_of(const Grid *grid, int64_t start_ns)
{
	return MIN((size_t)((start_ns - grid->range.from_ns) / grid->range.step_ns),
		   grid->range.n_buckets - 1);
}

/*
 * A table keeps services apart, and nothing else. So its sources must agree on every other label.
 */
static bool suits(void *context, const GArray *members)
{
	const struct reader *reader = context;

	for (const char *const *label = reader->query->by; *label; label++) {
		const char *first = NULL;

		for (size_t i = 0; !g_str_equal(*label, SERVICE_LABEL) && i < members->len; i++) {
			const struct store_source *source =
				&source_list_find(
					 reader->query->answer->sources,
					 g_array_index(members, struct manifest_member, i).source)
					 ->identity;

			first = first ?: source_label(source, *label);
			if (g_str_equal(*label, "cpu") ||
			    g_strv_contains(source->sample_labels, *label) ||
			    !g_str_equal(first, source_label(source, *label)))
				return false;
		}
	}
	return true;
}

static bool take_service(void *context, const char *service, double samples, double weight)
{
	struct reader *reader = context;
	const char *const *by = reader->query->by;
	const char *values[MAX_BY_LABELS] = { NULL };

	if (reader->selects_services &&
	    !tally_selector_accepts(reader->selection->match, SERVICE_LABEL, service))
		return false;
	for (size_t i = 0; by[i]; i++)
		values[i] = g_str_equal(by[i], SERVICE_LABEL)
				    ? service
				    : source_label(&reader->source->identity, by[i]);
	reader->group = add_to_group(reader, values, reader->bucket, samples, weight);
	reader->previous = TALLY_ABSENT;
	return reader->group != NO_GROUP;
}

/*
 * Tables are in order of name, so a row nearly always follows the one that it followed last time.
 */
static uint32_t find_series(struct reader *reader, const struct tally_name *name)
{
	Grid *grid = reader->grid;
	uint32_t index = reader->previous == TALLY_ABSENT ? TALLY_ABSENT
							  : series_at(grid, reader->previous)->next;

	if (index != TALLY_ABSENT && series_at(grid, index)->group == reader->group &&
	    g_str_equal(grid_name(grid, series_at(grid, index))->text, name->text))
		return index;
	index = add_series(grid, reader->group,
			   tally_profile_name(grid->names, name->text, name->kind));
	if (reader->previous != TALLY_ABSENT)
		series_at(grid, reader->previous)->next = index;
	return index;
}

static void take_row(void *context, const struct cost_row *row)
{
	struct reader *reader = context;
	struct grid_series *series =
		series_at(reader->grid, reader->previous = find_series(reader, &row->name));

	series->weights[MEASURE_SELF][reader->bucket] += (float)row->self;
	series->weights[MEASURE_TOTAL][reader->bucket] += (float)row->total;
	note_depth(series, row->depth);
}

static bool take_table(void *context, int64_t start_ns, const struct rollup_source *source,
		       struct cursor table, GError **error)
{
	struct reader *reader = context;

	reader->source = source_list_find(reader->query->answer->sources, source->id);
	reader->selects_services = source->selects == SELECTS_SERVICES;
	reader->bucket = bucket_of(reader->grid, start_ns);
	return cost_table_read(table, &(struct cost_table_reader){ take_service, take_row, reader },
			       error) &&
	       check_memory(reader, 0, error);
}

static bool take_group(void *context, const struct store_group *group, GError **error)
{
	struct reader *reader = context;
	size_t bucket = bucket_of(reader->grid, group->bucket_ns);
	double samples = 0, weight = 0;

	for (size_t i = 0; i < group->n_rows; i++) {
		samples += group->rows[i].samples;
		weight += group->rows[i].weight;
	}

	size_t index = add_to_group(reader, group->values, bucket, samples, weight);

	for (size_t i = 0; index != NO_GROUP && i < group->n_rows; i++) {
		struct pending stack = { index, bucket, group->rows[i].node,
					 group->rows[i].weight };

		g_array_append_val(reader->pending, stack);
	}
	return check_memory(reader, reader->pending->len * sizeof(struct pending), error);
}

static void add_stack(struct reader *reader, const struct pending *stack,
		      const struct tally_tree_node *nodes, const uint32_t *names)
{
	/* In a table, the process is the first frame. */
	unsigned depth = 1;

	reader->n_stacks++;
	for (uint32_t at = stack->node; at; at = nodes[at].parent)
		depth++;
	for (uint32_t at = stack->node; at; at = nodes[at].parent) {
		struct grid_series *series =
			series_at(reader->grid, add_series(reader->grid, stack->group,
							   names[nodes[at].function]));

		note_depth(series, depth--);
		if (at == stack->node)
			series->weights[MEASURE_SELF][stack->bucket] += stack->weight;
		if (series->last_stack != reader->n_stacks)
			series->weights[MEASURE_TOTAL][stack->bucket] += stack->weight;
		series->last_stack = reader->n_stacks;
	}
}

static bool read_stacks(struct reader *reader, const struct store_query *query, GError **error)
{
	g_autoptr(TallyTree) tree = tally_tree_new();
	g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) pending = reader->pending =
		g_array_new(false, false, sizeof(struct pending));
	size_t n_nodes;

	if (!store_stacks(reader->selection->context->store, query, reader->query->by, tree,
			  take_group, reader, error) ||
	    !symbolizer_fetch_symbols(reader->symbolizer, reader->selection, tree, error) ||
	    !symbolizer_name_functions(reader->symbolizer, reader->selection, tree, names, error))
		return false;
	for (size_t i = 0; i < pending->len; i++) {
		add_stack(reader, &g_array_index(pending, struct pending, i),
			  tally_tree_nodes(tree, &n_nodes), (uint32_t *)names->data);
		if (i % 1024 == 0 &&
		    !check_memory(reader,
				  tally_tree_bytes(tree) + pending->len * sizeof(struct pending),
				  error))
			return false;
	}
	return true;
}

/* Reads a few buckets at a time, which bounds the memory. */
static bool take_stacks(void *context, const struct store_query *part, uint64_t samples,
			GError **error)
{
	struct reader *reader = context;
	double fraction = (double)reader->selection->context->rollups->limits.samples_at_once /
			  (double)samples;
	int64_t slice_ns = align_up(
		MAX((int64_t)(fmin(fraction, 1) * (double)(part->to_ns - part->from_ns)), 1),
		part->step_ns);

	for (struct store_query slice = *part; slice.from_ns < part->to_ns;
	     slice.from_ns = slice.to_ns) {
		slice.to_ns = MIN(align_down(slice.from_ns + slice_ns, part->step_ns), part->to_ns);
		if (!read_stacks(reader, &slice, error))
			return false;
	}
	return true;
}

/* Its range is then nearly all of the answer's, whose facts are already at hand. */
static bool is_whole_scan(const struct grid_query *query)
{
	return !query->only_group;
}

static GArray *list_sources(const struct grid_query *query)
{
	const GPtrArray *all = query->answer->sources->items;
	GArray *sources = g_array_new(false, false, sizeof(struct rollup_source));

	for (size_t i = 0; i < all->len; i++) {
		const struct source_info *info = all->pdata[i];

		if (!info->selected || info->left_out ||
		    (query->only_sources && !g_hash_table_contains(query->only_sources, info)))
			continue;
		if (info->span.last_end_ns < query->range.from_ns ||
		    info->span.first_start_ns >=
			    grid_time_ns(&query->range, query->range.n_buckets))
			continue;

		struct rollup_source source =
			rollup_source_of(&query->answer->selection->query, &info->identity);
		const struct reading *reading =
			source_info_find_reading(info, query->answer->event);

		if (reading && is_whole_scan(query))
			rollup_source_add(&source, &reading->facts);
		g_array_append_val(sources, source);
	}
	return sources;
}

Grid *grid_read(const struct grid_query *query, GError **error)
{
	const Selection *selection = query->answer->selection;
	g_autoptr(Grid) grid = g_new0(Grid, 1);
	g_autoptr(GArray) sources = list_sources(query);
	struct store_query stepped = selection->query;

	*grid = (Grid){ query->range, grouping_new(query->by),
			g_array_new(false, false, sizeof(struct grid_group)),
			.names = tally_profile_new() };
	tally_intern_init(&grid->series, 2 * sizeof(uint32_t), sizeof(struct grid_series));
	stepped.from_ns = query->range.from_ns;
	stepped.step_ns = query->range.step_ns;
	stepped.to_ns = stepped.from_ns + (int64_t)query->range.n_buckets * stepped.step_ns;

	g_autoptr(Symbolizer) symbolizer = symbolizer_new(grid->names);
	struct reader reader = { query, selection, grid, symbolizer };
	struct tally_range summed = { selection->query.from_ns, selection->query.to_ns };
	struct cost_scan scan = { suits, take_table, take_stacks, &reader };

	if (query->range.n_buckets &&
	    !cost_scan_run(&scan, selection->context->rollups, &stepped, sources,
			   is_whole_scan(query) ? &summed : NULL, error))
		return NULL;
	return g_steal_pointer(&grid);
}

const struct tally_name *grid_name(const Grid *grid, const struct grid_series *series)
{
	size_t n_names;

	return &tally_profile_names(grid->names, &n_names)[series->name];
}

const struct grid_series *grid_find(const Grid *grid, const char *function)
{
	uint32_t index = tally_intern_find(
		&grid->series, (const uint32_t[]){ 0, tally_profile_find(grid->names, function) });

	return index == TALLY_ABSENT ? NULL : series_at(grid, index);
}

double grid_share(const Grid *grid, size_t group, const struct grid_series *series,
		  enum tally_measure measure, size_t from, size_t to)
{
	double own = 0, whole = 0;

	for (size_t i = from; group < grid->groups->len && i < to; i++) {
		own += series ? series->weights[measure][i] : 0;
		whole += grid_group(grid, group)->weights[i];
	}
	return whole > 0 ? own / whole : NAN;
}

double grid_rate(const Grid *grid, size_t group, size_t from, size_t to)
{
	double weight = 0;

	for (size_t i = from; i < to; i++)
		weight += grid_group(grid, group)->weights[i];
	return weight / ((double)(to - from) * (double)grid->range.step_ns / NS_PER_S);
}
