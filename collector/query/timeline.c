#include "collector/query/timeline.h"

#include "collector/query/symbolizer.h"

struct series {
	struct timeline_point *points; /* NULL until it has a weight */
	struct bucket_set reported;
};

/* How a node of the store's tree stands to the function. */
enum { NODE_HOLDS = 1, NODE_IS = 2 };

typedef struct Builder {
	const SourceList *sources;
	enum tally_value value;
	struct buckets buckets;
	Grouping grouping;
	GArray *series;	    /* one for each group */
	GHashTable *agents; /* each one's struct bucket_set */
	size_t *hosts;	    /* for each bucket */
	u128 *covered_ns;

	const char *function;
	TallyProfile *names;
	Symbolizer *symbolizer;
	TallyTree *tree;
	GArray *function_names, *node_roles;
} Builder;

static void series_clear(void *series)
{
	g_free(((struct series *)series)->points);
}

static void builder_init(Builder *builder, const char *const *by)
{
	builder->grouping = grouping_new(by);
	builder->series = g_array_new(false, true, sizeof(struct series));
	g_array_set_clear_func(builder->series, series_clear);
	builder->agents = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	builder->hosts = g_new0(size_t, MAX_BUCKETS);
	builder->covered_ns = g_new0(u128, MAX_BUCKETS);
	builder->names = tally_profile_new();
	builder->symbolizer = symbolizer_new(builder->names);
	builder->tree = tally_tree_new();
	builder->function_names = g_array_new(false, false, sizeof(uint32_t));
	builder->node_roles = g_array_new(false, false, sizeof(uint8_t));
}

static void builder_clear(Builder *builder)
{
	grouping_clear(&builder->grouping);
	g_array_unref(builder->series);
	g_hash_table_unref(builder->agents);
	g_free(builder->hosts);
	g_free(builder->covered_ns);
	symbolizer_free(builder->symbolizer);
	tally_profile_free(builder->names);
	tally_tree_free(builder->tree);
	g_array_unref(builder->function_names);
	g_array_unref(builder->node_roles);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Builder, builder_clear)

static struct series *series_at(Builder *builder, size_t group)
{
	if (group >= builder->series->len)
		g_array_set_size(builder->series, group + 1);
	return &g_array_index(builder->series, struct series, group);
}

static struct timeline_point *points_of(Builder *builder, size_t group)
{
	struct series *series = series_at(builder, group);

	if (!series->points)
		series->points = g_new0(struct timeline_point, builder->buckets.n);
	return series->points;
}

static void add_to_point(struct timeline_point *point, u128 value, unsigned role)
{
	point->value += value;
	point->function.total += role & NODE_HOLDS ? value : 0;
	point->function.self += role & NODE_IS ? value : 0;
}

static bool check_size(const Builder *builder, GError **error)
{
	size_t each = sizeof(struct series) + builder->buckets.n * sizeof(struct timeline_point);

	return selection_check(builder->sources->selection,
			       builder->series->len * each + tally_tree_bytes(builder->tree),
			       error);
}

static unsigned role_of_marker(const Builder *builder, const char *marker)
{
	return g_strcmp0(builder->function, marker) == 0 ? NODE_HOLDS | NODE_IS : 0;
}

static bool groups_samples(const Grouping *grouping)
{
	for (size_t i = 0; i < grouping->n_labels; i++)
		if (tally_label_is_of_sample(grouping->by[i]))
			return true;
	return false;
}

static void note_report(Builder *builder, const struct store_facts *row, size_t bucket)
{
	struct bucket_set *seen = g_hash_table_lookup(builder->agents, row->source->agent);

	if (!seen) {
		seen = g_new0(struct bucket_set, 1);
		g_hash_table_insert(builder->agents, g_strdup(row->source->agent), seen);
	}
	builder->hosts[bucket] += bucket_set_add(seen, bucket);
	builder->covered_ns[bucket] += row->facts.sum[SUM_COVERED_NS];
}

static bool add_facts(void *context, const struct store_facts *row, GError **error)
{
	Builder *builder = context;
	size_t bucket = buckets_index(&builder->buckets, row->bucket_ns), group;
	u128 lost = row->facts.sum[builder->value == VALUE_SAMPLES ? SUM_LOST : SUM_LOST_WEIGHT];

	/* A window that was only counted says nothing about weight. */
	if (!row->primary || !(row->facts.flags & (TALLY_FLAG(SAMPLED) | TALLY_FLAG(GROUP_READ))))
		return true;
	note_report(builder, row, bucket);
	group = grouping_add_source(&builder->grouping, row->source);
	bucket_set_add(&series_at(builder, group)->reported, bucket);
	/* An idle host has a series of zeros. */
	if (!groups_samples(&builder->grouping))
		points_of(builder, group);
	if (lost && selection_includes_lost(builder->sources->selection))
		add_to_point(&points_of(builder, group)[bucket], lost,
			     role_of_marker(builder, TALLY_LOST));
	return check_size(builder, error);
}

static void extend_roles(Builder *builder)
{
	uint32_t wanted = tally_profile_name(builder->names, builder->function, KIND_USER);
	size_t n_nodes, known = builder->node_roles->len;
	const struct tally_tree_node *nodes = tally_tree_nodes(builder->tree, &n_nodes);
	uint8_t *roles = (uint8_t *)g_array_set_size(builder->node_roles, n_nodes)->data;

	symbolizer_name_functions(builder->symbolizer, builder->tree, builder->function_names);
	roles[0] = 0;
	for (size_t node = MAX(known, 1); node < n_nodes; node++)
		roles[node] = g_array_index(builder->function_names, uint32_t,
					    nodes[node].function) == wanted
				      ? NODE_HOLDS | NODE_IS
				      : roles[nodes[node].parent] & NODE_HOLDS;
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	Builder *builder = context;
	size_t index = grouping_add(&builder->grouping, group->values);
	size_t bucket = buckets_index(&builder->buckets, group->bucket_ns);

	if (builder->function)
		extend_roles(builder);
	for (const struct store_weight *row = group->rows; row < group->rows + group->n_rows;
	     row++) {
		u128 value = builder->value == VALUE_SAMPLES ? row->samples : row->weight;

		if (value)
			add_to_point(&points_of(builder, index)[bucket], value,
				     builder->function ? g_array_index(builder->node_roles, uint8_t,
								       row->node)
						       : 0);
	}
	return check_size(builder, error);
}

static bool ignore_group(void *context, const struct store_group *group, GError **error)
{
	return true;
}

/* Symbols cannot be read while the store streams, so a cheaper query finds the functions first. */
static bool learn_names(Builder *builder, GError **error)
{
	Selection selection = *builder->sources->selection;
	g_autoptr(TallyTree) tree = tally_tree_new();

	selection_allow_cuts(&selection, 0);
	return store_stacks(selection.context->store, &selection.query, NULL, tree, ignore_group,
			    NULL, error) &&
	       symbolizer_fetch_symbols(builder->symbolizer, &selection, tree, error);
}

static void point_add(struct timeline_point *sum, const struct timeline_point *more)
{
	sum->value += more->value;
	sum->function.self += more->function.self;
	sum->function.total += more->function.total;
}

static struct timeline_point sum_points(const Builder *builder, const struct timeline_point *points)
{
	struct timeline_point sum = { 0 };

	for (size_t bucket = 0; points && bucket < builder->buckets.n; bucket++)
		point_add(&sum, &points[bucket]);
	return sum;
}

/* Adds a group's points, and the buckets in which any of its hosts reported. */
static void add_to_series(Builder *builder, size_t group, struct timeline_series *into)
{
	size_t of_hosts = grouping_blank(&builder->grouping, group, tally_label_is_of_sample);
	struct bucket_set reported = series_at(builder, of_hosts)->reported;
	const struct timeline_point *points = series_at(builder, group)->points;

	for (size_t bucket = 0; bucket < builder->buckets.n; bucket++) {
		if (bucket_set_has(&reported, bucket) || points[bucket].value)
			bucket_set_add(&into->reported, bucket);
		point_add(&into->points[bucket], &points[bucket]);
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
	series.total = sum_points(builder, series.points);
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
		struct timeline_point sum = sum_points(builder, points);

		scores[group] = -1;
		if (points)
			scores[group] = builder->function ? sum.function.total : sum.value;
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

bool timeline_query(Timeline *result, Selection *selection, const struct timeline_options *options,
		    GError **error)
{
	g_auto(Builder) builder = { .value = options->value, .function = options->function };
	const struct series_options *series = &options->series;
	Store *store = selection->context->store;
	struct tally_facts facts;

	result->options = *options;
	builder_init(&builder, series->by);
	if (!answer_begin(&result->answer, selection, error))
		return false;
	builder.sources = result->answer.sources;
	if (!buckets_plan(&builder.buckets, builder.sources, series->step_ns, error) ||
	    (builder.function && !learn_names(&builder, error)) ||
	    !store_stacks(store, &builder.buckets.query, series->by,
			  builder.function ? builder.tree : NULL, add_group, &builder, error) ||
	    !store_facts(store, &builder.buckets.query, add_facts, &builder, error))
		return false;
	list_series(result, &builder, series->limit);
	result->buckets = builder.buckets;
	result->n_hosts = g_steal_pointer(&builder.hosts);
	result->covered_ns = g_steal_pointer(&builder.covered_ns);
	facts = source_list_total(builder.sources, selection->query.event);
	result->answer.unit = tally_value_unit(selection->query.event, options->value,
					       facts.sum[SUM_KEPT], facts.sum[SUM_KEPT_WEIGHT]);
	return answer_unfiltered_total(&result->answer, options->value, result->total,
				       &result->whole, error) &&
	       answer_finish(&result->answer, !result->total, error);
}

void timeline_clear(Timeline *result)
{
	g_clear_pointer(&result->series, g_array_unref);
	g_free(result->n_hosts);
	g_free(result->covered_ns);
	answer_clear(&result->answer);
}
