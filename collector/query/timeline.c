#include "collector/query/timeline.h"

#include <math.h>

#include "collector/query/function_costs.h"
#include "collector/query/levels.h"
#include "collector/query/timeline_rates.h"
#include "collector/query/unnamed_files.h"
#include "collector/store/labels.h"

struct series_sums {
	struct timeline_point
		*points; /* NULL until it has a weight; rates are not yet divided by time */
	struct timeline_point average; /* over the whole range, if the weights are levels */
};

/*
 * The buckets in which some sources reported. They speak for every series that has their `group`
 * once the labels in `mask`, which belong to their samples, are blanked.
 */
struct reporters {
	uint32_t mask, group;
	struct bucket_set buckets;
};

struct drawn_loss {
	size_t group, bucket;
	struct timeline_point point;
};

/* What the facts say was kept, which is the sum of the stacks. */
struct kept {
	size_t group, bucket;
	u128 value;
};

typedef struct Builder {
	const SourceList *sources;
	bool is_level;
	enum tally_value value;
	struct buckets buckets;
	Grouping grouping;
	GArray *series; /* one for each group */
	struct tally_intern reporters;
	bool masks[1 << MAX_BY_LABELS]; /* those that any reporters have */
	GHashTable *machines;		/* each one's struct bucket_set */
	size_t *hosts;			/* for each bucket */
	u128 *covered_ns, *losses[TALLY_LOSSES];
	TimelineRates *rates;

	/* Of the current pass: */
	GArray *drawn_losses;
	struct tally_intern kept;
	bool needs_stacks; /* since facts know no function, CPU or label of a sample */

	const char *function;
	enum tally_frames frames;
	enum tally_sort sort;
	const TallyLens *lens;
	bool needs_tree, keeps_loss[TALLY_LOSSES];
	const char *store_by[MAX_BY_LABELS + 2]; /* with the process last, if the lens needs it */
	u128 hidden;				 /* what the lens does not keep */
	TallyProfile *names;
	Symbolizer *symbolizer;
	uint32_t slot_of_name[2]; /* of the first two names: the root and the function */
	FunctionCosts costs;
} Builder;

static void series_clear(void *series)
{
	g_free(((struct series_sums *)series)->points);
}

static void builder_init(Builder *builder, const char *const *by)
{
	builder->grouping = grouping_new(by);
	builder->series = g_array_new(false, true, sizeof(struct series_sums));
	g_array_set_clear_func(builder->series, series_clear);
	tally_intern_init(&builder->reporters, offsetof(struct reporters, buckets),
			  sizeof(struct reporters));
	builder->machines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	builder->hosts = g_new0(size_t, MAX_BUCKETS);
	builder->covered_ns = g_new0(u128, MAX_BUCKETS);
	for (int loss = 0; loss < TALLY_LOSSES; loss++) {
		builder->losses[loss] = g_new0(u128, MAX_BUCKETS);
		builder->keeps_loss[loss] = tally_lens_keeps(
			builder->lens, tally_lens_mark(builder->lens, tally_loss_name(loss)));
	}
	builder->drawn_losses = g_array_new(false, false, sizeof(struct drawn_loss));
	builder->names = tally_profile_new();
	tally_profile_set_lens(builder->names, builder->lens);
	builder->symbolizer = symbolizer_new(builder->names);
	builder->slot_of_name[0] = builder->slot_of_name[1] = TALLY_NO_SLOT;
	if (builder->function)
		builder->slot_of_name[tally_profile_name(builder->names, builder->function,
							 KIND_USER)] = 0;
	builder->costs =
		function_costs_new(builder->symbolizer, builder->slot_of_name,
				   G_N_ELEMENTS(builder->slot_of_name), 1, builder->frames);
	builder->needs_tree = builder->function || tally_lens_has_patterns(builder->lens);
	memcpy(builder->store_by, by, builder->grouping.n_labels * sizeof(*by));
	if (function_costs_need_process(&builder->costs))
		builder->store_by[builder->grouping.n_labels] = TALLY_PROCESS_LABEL;
}

static void builder_clear(Builder *builder)
{
	grouping_clear(&builder->grouping);
	g_array_unref(builder->series);
	tally_intern_clear(&builder->reporters);
	g_hash_table_unref(builder->machines);
	g_free(builder->hosts);
	g_free(builder->covered_ns);
	for (int loss = 0; loss < TALLY_LOSSES; loss++)
		g_free(builder->losses[loss]);
	g_clear_pointer(&builder->rates, timeline_rates_free);
	g_array_unref(builder->drawn_losses);
	tally_intern_clear(&builder->kept);
	symbolizer_free(builder->symbolizer);
	tally_profile_free(builder->names);
	function_costs_clear(&builder->costs);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Builder, builder_clear)

static struct series_sums *series_at(Builder *builder, size_t group)
{
	if (group >= builder->series->len)
		g_array_set_size(builder->series, group + 1);
	return &g_array_index(builder->series, struct series_sums, group);
}

static struct timeline_point *points_of(Builder *builder, size_t group)
{
	struct series_sums *series = series_at(builder, group);

	if (!series->points)
		series->points = g_new0(struct timeline_point, builder->buckets.n);
	return series->points;
}

static bool check_size(const Builder *builder, GError **error)
{
	size_t each =
		sizeof(struct series_sums) + builder->buckets.n * sizeof(struct timeline_point);

	return selection_check(builder->sources->selection,
			       builder->series->len * each + timeline_rates_bytes(builder->rates) +
				       builder->drawn_losses->len * sizeof(struct drawn_loss) +
				       tally_intern_bytes(&builder->reporters) +
				       tally_intern_bytes(&builder->kept) +
				       grouping_bytes(&builder->grouping) +
				       tally_tree_bytes(builder->costs.tree),
			       error);
}

static void note_report(Builder *builder, const struct store_facts *row, size_t bucket)
{
	const struct source_info *source = source_list_find(builder->sources, row->source->id);
	const char *machine = source ? source->machine : row->source->agent;
	struct bucket_set *seen = g_hash_table_lookup(builder->machines, machine);

	if (!seen) {
		seen = g_new0(struct bucket_set, 1);
		g_hash_table_insert(builder->machines, g_strdup(machine), seen);
	}
	builder->hosts[bucket] += bucket_set_add(seen, bucket);
	builder->covered_ns[bucket] += row->facts.sum[SUM_COVERED_NS];
}

/*
 * Counts a row's losses, and lists those to draw. Returns their sum. Nothing says which sample
 * labels they had, so each kind has a series with its own name for those.
 */
static u128 note_losses(Builder *builder, const struct store_facts *row, struct reporters source,
			size_t bucket)
{
	u128 sum = 0;

	for (int loss = 0; loss < TALLY_LOSSES; loss++) {
		const char *name = tally_loss_name(loss);
		u128 value = tally_loss_value(&row->facts, loss, builder->value);
		struct drawn_loss drawn = { .bucket = bucket, .point.value = value };

		builder->losses[loss][bucket] += value;
		sum += value;
		if (!value || builder->is_level ||
		    !selection_accepts_unlabelled(builder->sources->selection, row->source))
			continue;
		if (!builder->keeps_loss[loss]) {
			builder->hidden += value;
			continue;
		}
		if (g_strcmp0(builder->function, name) == 0)
			drawn.point.function = (struct tally_cost){ value, value };
		drawn.group = grouping_replace(&builder->grouping, source.group, source.mask, name);
		g_array_append_val(builder->drawn_losses, drawn);
	}
	return sum;
}

static void note_kept(Builder *builder, struct kept more)
{
	uint32_t index = tally_intern_add(&builder->kept, &more);

	((struct kept *)tally_intern_row(&builder->kept, index))->value += more.value;
}

static bool add_facts(void *context, const struct store_facts *row, GError **error)
{
	Builder *builder = context;
	size_t bucket = buckets_index(&builder->buckets, row->bucket_ns);
	u128 weight = row->facts.sum[builder->value == VALUE_SAMPLES ? SUM_KEPT : SUM_KEPT_WEIGHT];
	struct reporters key = { 0 }, *reporters;

	if (!row->primary || !timeline_is_sampled(&row->facts)) {
		builder->needs_stacks |= row->primary && weight;
		return true;
	}
	note_report(builder, row, bucket);
	key.group = grouping_add_labels(&builder->grouping, row->source, NULL);
	key.mask = grouping_mask(&builder->grouping, row->source->sample_labels);
	builder->masks[key.mask] = true;
	reporters =
		tally_intern_row(&builder->reporters, tally_intern_add(&builder->reporters, &key));
	bucket_set_add(&reporters->buckets, bucket);
	/* An idle host has a series of zeros. */
	if (!key.mask)
		points_of(builder, key.group);
	builder->needs_stacks |=
		key.mask || labels_sample_terms(&builder->sources->selection->query, row->source);
	if (weight && !builder->needs_stacks)
		note_kept(builder, (struct kept){ key.group, bucket, weight });
	weight += note_losses(builder, row, key, bucket);
	timeline_rates_add(builder->rates, row, weight);
	return check_size(builder, error);
}

static bool add_rows(Builder *builder, const struct store_group *group,
		     struct timeline_point *point, GError **error)
{
	size_t last = builder->grouping.n_labels;

	if (!builder->needs_tree) {
		point->value += group_total(group, builder->value);
		return true;
	}
	return function_costs_add(&builder->costs, builder->sources->selection, group,
				  builder->store_by[last] ? group->values[last] : NULL,
				  builder->value,
				  (struct cost_sums){ &point->value, &point->function }, error);
}

static void point_add(struct timeline_point *sum, const struct timeline_point *more)
{
	sum->value += more->value;
	sum->function.self += more->function.self;
	sum->function.total += more->function.total;
	sum->rate += more->rate;
	sum->function_rate += more->function_rate;
}

/* Adds what is filed under one bucket to its value, and to the rates of those that it covers. */
static void file_point(Builder *builder, size_t group, size_t bucket,
		       const struct timeline_point *point)
{
	const struct spread *spread = timeline_rates_spread(builder->rates, bucket);
	struct timeline_point *points = points_of(builder, group);

	point_add(&points[bucket], point);
	for (size_t i = 0; spread->weight && i < spread->n; i++) {
		double factor = spread->factors[i] / spread->weight;

		points[spread->first + i].rate += factor * point->value;
		points[spread->first + i].function_rate += factor * point->function.total;
	}
}

static bool add_to_bucket(void *context, const struct store_group *group, GError **error)
{
	Builder *builder = context;
	size_t index = grouping_add(&builder->grouping, group->values);
	size_t bucket = buckets_index(&builder->buckets, group->bucket_ns);
	struct timeline_point sum = { 0 };

	if (!add_rows(builder, group, &sum, error))
		return false;
	if (!builder->is_level)
		builder->hidden += group_total(group, builder->value) - sum.value;
	if (sum.value)
		file_point(builder, index, bucket, &sum);
	return check_size(builder, error);
}

static bool add_to_average(void *context, const struct store_group *group, GError **error)
{
	Builder *builder = context;
	size_t index = grouping_add(&builder->grouping, group->values);
	struct timeline_point sum = { 0 };

	if (!add_rows(builder, group, &sum, error))
		return false;
	builder->hidden += group_total(group, builder->value) - sum.value;
	if (sum.value || !tally_lens_has_patterns(builder->lens))
		points_of(builder, index);
	point_add(&series_at(builder, index)->average, &sum);
	return check_size(builder, error);
}

static bool ignore_group(void *context, const struct store_group *group, GError **error)
{
	return true;
}

/* Symbols cannot be read while the store streams, so another query finds the functions first. */
static bool fetch_symbols(Builder *builder, GError **error)
{
	Selection selection = *builder->sources->selection;
	g_autoptr(TallyTree) tree = tally_tree_new();

	return store_stacks(selection.context->store, &selection.query, NULL, tree, ignore_group,
			    NULL, error) &&
	       symbolizer_fetch_symbols(builder->symbolizer, &selection, tree, error);
}

static struct timeline_point total_of(Builder *builder, size_t group)
{
	const struct series_sums *series = series_at(builder, group);
	struct timeline_point sum = { 0 };

	if (builder->is_level)
		return series->average;
	for (size_t bucket = 0; series->points && bucket < builder->buckets.n; bucket++)
		point_add(&sum, &series->points[bucket]);
	return sum;
}

/* Adds the buckets in which a source reported that could have had samples of the group. */
static void add_reported(Builder *builder, size_t group, struct bucket_set *reported)
{
	for (uint32_t mask = 0; mask < G_N_ELEMENTS(builder->masks); mask++) {
		struct reporters key = { mask };
		const struct reporters *found;
		uint32_t index;

		if (!builder->masks[mask])
			continue;
		key.group = grouping_replace(&builder->grouping, group, mask, "");
		index = tally_intern_find(&builder->reporters, &key);
		if (index == TALLY_ABSENT)
			continue;
		found = tally_intern_row(&builder->reporters, index);
		for (size_t i = 0; i < G_N_ELEMENTS(reported->bits); i++)
			reported->bits[i] |= found->buckets.bits[i];
	}
}

static void add_to_series(Builder *builder, size_t group, struct timeline_series *into)
{
	const struct timeline_point *points = series_at(builder, group)->points;
	struct timeline_point total = total_of(builder, group);

	point_add(&into->total, &total);
	add_reported(builder, group, &into->reported);
	for (size_t bucket = 0; bucket < builder->buckets.n; bucket++) {
		if (points[bucket].value)
			bucket_set_add(&into->reported, bucket);
		point_add(&into->points[bucket], &points[bucket]);
	}
}

static void finish_rates(const Builder *builder, struct timeline_series *series)
{
	for (size_t bucket = 0; bucket < builder->buckets.n; bucket++) {
		struct timeline_point *point = &series->points[bucket];
		bool known = point->rate || bucket_set_has(&series->reported, bucket);
		double seconds = timeline_rates_seconds(builder->rates, bucket);

		point->rate /= known && !builder->is_level ? seconds : NAN;
		point->function_rate /= known && !builder->is_level ? seconds : NAN;
	}
}

/* Appends one series for the sum of `groups`, under the labels of the group `shown`. */
static void append_series(Timeline *result, Builder *builder, const size_t *groups, size_t n_groups,
			  size_t shown)
{
	struct timeline_series series = {
		.labels = grouping_values(&builder->grouping, shown),
		.points = g_new0(struct timeline_point, builder->buckets.n),
	};

	for (size_t i = 0; i < n_groups; i++)
		add_to_series(builder, groups[i], &series);
	finish_rates(builder, &series);
	result->total += series.total.value;
	g_array_append_val(result->series, series);
}

static void result_series_clear(void *data)
{
	struct timeline_series *series = data;

	g_strfreev(series->labels);
	g_free(series->points);
}

static void list_series(Timeline *result, Builder *builder, size_t limit)
{
	size_t n_groups = builder->grouping.groups->len, n_series = 0;
	g_autofree long double *scores = g_new(long double, n_groups + 1);
	g_autoptr(GArray) ranked = NULL;
	const size_t *groups;

	for (size_t group = 0; group < n_groups; group++) {
		const struct timeline_point *points = series_at(builder, group)->points;
		struct timeline_point sum = total_of(builder, group);
		u128 cost = builder->sort == SORT_SELF ? sum.function.self : sum.function.total;

		scores[group] = -1;
		if (points)
			scores[group] = builder->function ? cost : sum.value;
		n_series += points != NULL;
	}
	ranked = grouping_rank(&builder->grouping, scores);
	groups = (const size_t *)ranked->data;
	result->series = g_array_new(false, false, sizeof(struct timeline_series));
	g_array_set_clear_func(result->series, result_series_clear);
	for (size_t i = 0; i < MIN(n_series, limit); i++)
		append_series(result, builder, &groups[i], 1, groups[i]);
	if (n_series > limit)
		append_series(result, builder, &groups[limit], n_series - limit, GROUP_OTHER);
}

static bool read_pass(Builder *builder, const struct store_query *query,
		      struct store_measure measure, TallyTree *tree, GError **error)
{
	Store *store = builder->sources->selection->context->store;

	g_array_set_size(builder->drawn_losses, 0);
	tally_intern_clear(&builder->kept);
	tally_intern_init(&builder->kept, offsetof(struct kept, value), sizeof(struct kept));
	builder->needs_stacks =
		tree || builder->is_level || labels_need_cpu(query, builder->grouping.by);
	if (!store_facts(store, query, add_facts, builder, error))
		return false;
	for (size_t i = 0; i < builder->drawn_losses->len; i++) {
		const struct drawn_loss *loss =
			&g_array_index(builder->drawn_losses, struct drawn_loss, i);

		file_point(builder, loss->group, loss->bucket, &loss->point);
	}
	if (builder->needs_stacks)
		return check_size(builder, error) &&
		       levels_read_stacks(store, query, measure, builder->store_by, tree,
					  add_to_bucket, builder, error);
	for (uint32_t i = 0; i < builder->kept.n_rows; i++) {
		const struct kept *kept = tally_intern_row(&builder->kept, i);

		file_point(builder, kept->group, kept->bucket,
			   &(struct timeline_point){ .value = kept->value });
	}
	return check_size(builder, error);
}

static bool read_points(Builder *builder, struct store_measure measure, GError **error)
{
	const Selection *selection = builder->sources->selection;
	const char *const *by = builder->store_by;
	TallyTree *tree = builder->needs_tree ? builder->costs.tree : NULL;
	Store *store = selection->context->store;
	struct store_query query;

	builder->is_level = measure_is_level(measure);
	builder->rates = timeline_rates_read(builder->sources, &builder->buckets, error);
	if (!builder->rates || (tree && !fetch_symbols(builder, error)))
		return false;
	/* A level has no rates, and its total is an average, not the sum of its buckets. */
	if (builder->is_level)
		return levels_read_stacks(store, &selection->query, measure, by, tree,
					  add_to_average, builder, error) &&
		       read_pass(builder, &builder->buckets.query, measure, tree, error);
	while (timeline_rates_next_pass(builder->rates, &query))
		if (!read_pass(builder, &query, measure, tree, error))
			return false;
	return true;
}

static bool has_pushed(const SourceList *sources)
{
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (source->identity.pushed && source_info_n_readings(source))
			return true;
	}
	return false;
}

/* Processes that push report in turn, so a short bucket would hold the levels of only some. */
static bool plan_buckets(Builder *builder, const struct timeline_options *options,
			 struct store_measure measure, GError **error)
{
	int64_t least_ns = 0;

	if (!buckets_plan(&builder->buckets, builder->sources, options->series.step_ns, error))
		return false;
	if (options->series.step_ns && measure_is_level(measure) &&
	    (options->whole_levels || has_pushed(builder->sources)))
		least_ns = buckets_reporting_step(builder->sources);
	if (least_ns && options->whole_levels)
		least_ns = buckets_round_step(least_ns, 1);
	return builder->buckets.query.step_ns >= least_ns ||
	       buckets_plan(&builder->buckets, builder->sources, buckets_round_step(least_ns, 1),
			    error);
}

bool timeline_query(Timeline *result, Selection *selection, const struct timeline_options *options,
		    GError **error)
{
	g_auto(Builder) builder = { .value = options->value,
				    .function = options->function,
				    .frames = options->frames,
				    .sort = options->sort,
				    .lens = options->lens };
	const struct series_options *series = &options->series;

	result->options = *options;
	tally_lens_set_deadline(options->lens, selection->query.deadline_ns);
	builder_init(&builder, series->by);
	if (!answer_begin(&result->answer, selection, error))
		return false;
	builder.sources = result->answer.sources;
	if (!plan_buckets(&builder, options, result->answer.measure, error) ||
	    !read_points(&builder, result->answer.measure, error))
		return false;
	list_series(result, &builder, series->limit);
	result->buckets = builder.buckets;
	result->n_hosts = g_steal_pointer(&builder.hosts);
	result->covered_ns = g_steal_pointer(&builder.covered_ns);
	result->rate_seconds = g_new(double, builder.buckets.n);
	for (size_t bucket = 0; bucket < builder.buckets.n; bucket++)
		result->rate_seconds[bucket] = timeline_rates_seconds(builder.rates, bucket);
	for (int loss = 0; loss < TALLY_LOSSES; loss++)
		result->losses[loss] = g_steal_pointer(&builder.losses[loss]);
	answer_check_labels(&result->answer, "by", series->by);
	tally_audit_set_profiled(result->answer.auditing, result->answer.event);
	return unnamed_files_read(&result->answer, error) &&
	       answer_unfiltered_total(&result->answer, options->value,
				       result->total + builder.hidden, &result->whole, error) &&
	       answer_finish(&result->answer, !result->total, error);
}

void timeline_clear(Timeline *result)
{
	g_clear_pointer(&result->series, g_array_unref);
	g_free(result->n_hosts);
	g_free(result->covered_ns);
	g_free(result->rate_seconds);
	for (int loss = 0; loss < TALLY_LOSSES; loss++)
		g_free(result->losses[loss]);
	answer_clear(&result->answer);
}
