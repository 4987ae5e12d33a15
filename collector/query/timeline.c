#include "collector/query/timeline.h"

#include "collector/query/answer.h"
#include "collector/query/buckets.h"
#include "collector/query/namer.h"
#include "tally/profile/costs.h"

enum measure { MEASURE_ALL, MEASURE_TOTAL, MEASURE_SELF, MEASURES };

struct point {
	u128 of[MEASURES];
};

struct series {
	struct point *points; /* NULL until it has a weight */
	struct bucket_set reported;
};

/* How a node of the store's tree stands to the function. */
enum { NODE_HOLDS = 1, NODE_IS = 2 };

typedef struct Timeline {
	const Survey *survey;
	enum tally_value value;
	struct buckets buckets;
	Grouping grouping;
	GArray *series;	    /* one for each group */
	GHashTable *agents; /* each one's struct bucket_set */
	size_t *hosts;	    /* for each bucket */
	u128 *covered_ns;

	const char *function;
	TallyProfile *names;
	Namer *namer;
	TallyTree *tree;
	GArray *function_names, *node_roles;
} Timeline;

static void series_clear(void *series)
{
	g_free(((struct series *)series)->points);
}

static void timeline_init(Timeline *timeline, const char *const *by)
{
	timeline->grouping = grouping_new(by);
	timeline->series = g_array_new(false, true, sizeof(struct series));
	g_array_set_clear_func(timeline->series, series_clear);
	timeline->agents = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	timeline->hosts = g_new0(size_t, MAX_BUCKETS);
	timeline->covered_ns = g_new0(u128, MAX_BUCKETS);
	timeline->names = tally_profile_new();
	timeline->namer = namer_new(timeline->names);
	timeline->tree = tally_tree_new();
	timeline->function_names = g_array_new(false, false, sizeof(uint32_t));
	timeline->node_roles = g_array_new(false, false, sizeof(uint8_t));
}

static void timeline_clear(Timeline *timeline)
{
	grouping_clear(&timeline->grouping);
	g_array_unref(timeline->series);
	g_hash_table_unref(timeline->agents);
	g_free(timeline->hosts);
	g_free(timeline->covered_ns);
	namer_free(timeline->namer);
	tally_profile_free(timeline->names);
	tally_tree_free(timeline->tree);
	g_array_unref(timeline->function_names);
	g_array_unref(timeline->node_roles);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Timeline, timeline_clear)

static struct series *series_at(Timeline *timeline, size_t group)
{
	if (group >= timeline->series->len)
		g_array_set_size(timeline->series, group + 1);
	return &g_array_index(timeline->series, struct series, group);
}

static struct point *points_of(Timeline *timeline, size_t group)
{
	struct series *series = series_at(timeline, group);

	if (!series->points)
		series->points = g_new0(struct point, timeline->buckets.n);
	return series->points;
}

static void add_to_point(struct point *point, u128 value, unsigned role)
{
	point->of[MEASURE_ALL] += value;
	point->of[MEASURE_TOTAL] += role & NODE_HOLDS ? value : 0;
	point->of[MEASURE_SELF] += role & NODE_IS ? value : 0;
}

static bool check_size(const Timeline *timeline, GError **error)
{
	size_t each = sizeof(struct series) + timeline->buckets.n * sizeof(struct point);

	return selection_check(timeline->survey->selection,
			       timeline->series->len * each + tally_tree_bytes(timeline->tree),
			       error);
}

static unsigned role_of_marker(const Timeline *timeline, const char *marker)
{
	return g_strcmp0(timeline->function, marker) == 0 ? NODE_HOLDS | NODE_IS : 0;
}

static bool groups_samples(const Grouping *grouping)
{
	for (size_t i = 0; i < grouping->n_labels; i++)
		if (tally_label_is_of_sample(grouping->by[i]))
			return true;
	return false;
}

static void note_report(Timeline *timeline, const struct store_facts *row, size_t bucket)
{
	struct bucket_set *seen = g_hash_table_lookup(timeline->agents, row->source->agent);

	if (!seen) {
		seen = g_new0(struct bucket_set, 1);
		g_hash_table_insert(timeline->agents, g_strdup(row->source->agent), seen);
	}
	timeline->hosts[bucket] += bucket_set_add(seen, bucket);
	timeline->covered_ns[bucket] += row->facts.sum[SUM_COVERED_NS];
}

static bool add_facts(void *context, const struct store_facts *row, GError **error)
{
	Timeline *timeline = context;
	size_t bucket = buckets_index(&timeline->buckets, row->bucket_ns), group;
	u128 lost = row->facts.sum[timeline->value == VALUE_SAMPLES ? SUM_LOST : SUM_LOST_WEIGHT];

	/* A window that was only counted says nothing about weight. */
	if (!row->primary || !(row->facts.flags & (TALLY_FLAG(SAMPLED) | TALLY_FLAG(GROUP_READ))))
		return true;
	note_report(timeline, row, bucket);
	group = grouping_add_source(&timeline->grouping, row->source);
	bucket_set_add(&series_at(timeline, group)->reported, bucket);
	/* An idle host has a series of zeros. */
	if (!groups_samples(&timeline->grouping))
		points_of(timeline, group);
	if (lost && selection_has_lost(timeline->survey->selection))
		add_to_point(&points_of(timeline, group)[bucket], lost,
			     role_of_marker(timeline, TALLY_LOST));
	return check_size(timeline, error);
}

static void extend_roles(Timeline *timeline)
{
	uint32_t wanted = tally_profile_name(timeline->names, timeline->function, KIND_USER);
	size_t n_nodes, known = timeline->node_roles->len;
	const struct tally_tree_node *nodes = tally_tree_nodes(timeline->tree, &n_nodes);
	uint8_t *roles = (uint8_t *)g_array_set_size(timeline->node_roles, n_nodes)->data;

	namer_extend(timeline->namer, timeline->tree, timeline->function_names);
	roles[0] = 0;
	for (size_t node = MAX(known, 1); node < n_nodes; node++)
		roles[node] = g_array_index(timeline->function_names, uint32_t,
					    nodes[node].function) == wanted
				      ? NODE_HOLDS | NODE_IS
				      : roles[nodes[node].parent] & NODE_HOLDS;
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	Timeline *timeline = context;
	size_t index = grouping_add(&timeline->grouping, group->values);
	size_t bucket = buckets_index(&timeline->buckets, group->bucket_ns);

	if (timeline->function)
		extend_roles(timeline);
	for (const struct store_weight *row = group->rows; row < group->rows + group->n_rows;
	     row++) {
		u128 value = timeline->value == VALUE_SAMPLES ? row->samples : row->weight;

		if (value)
			add_to_point(&points_of(timeline, index)[bucket], value,
				     timeline->function ? g_array_index(timeline->node_roles,
									uint8_t, row->node)
							: 0);
	}
	return check_size(timeline, error);
}

static bool ignore_group(void *context, const struct store_group *group, GError **error)
{
	return true;
}

/* Symbols cannot be read while the store streams, so a cheaper query finds the functions first. */
static bool learn_names(Timeline *timeline, GError **error)
{
	Selection selection = *timeline->survey->selection;
	g_autoptr(TallyTree) tree = tally_tree_new();

	selection_allow_cuts(&selection, 0);
	return store_stacks(selection.archive->store, &selection.query, NULL, tree, ignore_group,
			    NULL, error) &&
	       namer_learn(timeline->namer, &selection, tree, error);
}

static struct point sum_points(const Timeline *timeline, const struct point *points)
{
	struct point sum = { 0 };

	for (size_t bucket = 0; points && bucket < timeline->buckets.n; bucket++)
		for (int measure = 0; measure < MEASURES; measure++)
			sum.of[measure] += points[bucket].of[measure];
	return sum;
}

/* Adds a group's points, and the buckets in which any of its hosts reported. */
static void gather(Timeline *timeline, size_t group, struct series *into)
{
	size_t of_hosts = grouping_blank(&timeline->grouping, group, tally_label_is_of_sample);
	struct bucket_set reported = series_at(timeline, of_hosts)->reported;
	const struct point *points = series_at(timeline, group)->points;

	for (size_t bucket = 0; bucket < timeline->buckets.n; bucket++) {
		if (bucket_set_has(&reported, bucket) || points[bucket].of[MEASURE_ALL])
			bucket_set_add(&into->reported, bucket);
		for (int measure = 0; measure < MEASURES; measure++)
			into->points[bucket].of[measure] += points[bucket].of[measure];
	}
}

/* One series for the sum of `groups`, under the labels of `shown`. */
static json_t *series_json(Timeline *timeline, const size_t *groups, size_t n_groups, size_t shown)
{
	static const char *const keys[MEASURES][2] = { { "total", "values" },
						       { "function_total", "function_totals" },
						       { "function_self", "function_selfs" } };
	g_autofree struct point *points = g_new0(struct point, timeline->buckets.n);
	json_t *row = json_pack("{so}", "labels", grouping_labels_json(&timeline->grouping, shown));
	struct series series = { points };

	for (size_t i = 0; i < n_groups; i++)
		gather(timeline, groups[i], &series);
	for (int measure = 0; measure < (timeline->function ? MEASURES : 1); measure++) {
		json_t *values = json_array();

		for (size_t bucket = 0; bucket < timeline->buckets.n; bucket++)
			json_array_append_new(values,
					      bucket_set_has(&series.reported, bucket)
						      ? tally_json_sum(points[bucket].of[measure])
						      : json_null());
		json_object_set_new(row, keys[measure][0],
				    tally_json_sum(sum_points(timeline, points).of[measure]));
		json_object_set_new(row, keys[measure][1], values);
	}
	return row;
}

static json_t *all_series_json(Timeline *timeline, size_t limit, u128 *total)
{
	size_t n_groups = timeline->grouping.groups->len, n_series = 0;
	g_autofree long double *scores = g_new(long double, n_groups + 1);
	g_autoptr(GArray) ranked = NULL;
	json_t *rows = json_array();
	const size_t *groups;

	for (size_t group = 0; group < n_groups; group++) {
		const struct point *points = series_at(timeline, group)->points;
		struct point sum = sum_points(timeline, points);

		scores[group] = -1;
		if (points)
			scores[group] = sum.of[timeline->function ? MEASURE_TOTAL : MEASURE_ALL];
		n_series += points != NULL;
		*total += sum.of[MEASURE_ALL];
	}
	ranked = grouping_rank(&timeline->grouping, scores);
	groups = (const size_t *)ranked->data;
	for (size_t i = 0; i < MIN(n_series, limit); i++)
		json_array_append_new(rows, series_json(timeline, &groups[i], 1, groups[i]));
	if (n_series > limit)
		json_array_append_new(
			rows, series_json(timeline, &groups[limit], n_series - limit, SIZE_MAX));
	return rows;
}

static void set_coverage(const Timeline *timeline, json_t *answer)
{
	json_t *hosts = json_array(), *covered = json_array();

	for (size_t bucket = 0; bucket < timeline->buckets.n; bucket++) {
		json_array_append_new(hosts, tally_json_sum(timeline->hosts[bucket]));
		json_array_append_new(covered, tally_json_sum(timeline->covered_ns[bucket]));
	}
	json_object_set_new(answer, "hosts", hosts);
	json_object_set_new(answer, "covered_ns", covered);
}

static json_t *timeline_json(Timeline *timeline, size_t limit, GError **error)
{
	const Selection *selection = timeline->survey->selection;
	struct tally_facts facts = survey_total(timeline->survey, selection->query.event);
	u128 total = 0, whole = 0;
	g_autoptr(json_t) series = all_series_json(timeline, limit, &total);
	json_t *answer;

	if (selection->match &&
	    !selection_whole(selection, timeline->value == VALUE_SAMPLES, &whole, error))
		return NULL;
	answer = answer_new(timeline->survey, !total, error);
	if (!answer)
		return NULL;
	whole = MAX(whole, total);
	json_object_update_new(
		answer, json_pack("{ss ss so so so so}", "unit",
				  tally_value_unit(selection->query.event, timeline->value,
						   facts.sum[SUM_KEPT], facts.sum[SUM_KEPT_WEIGHT]),
				  "value", tally_value_text(timeline->value), "function",
				  tally_json_text(timeline->function), "total",
				  tally_json_sum(total), "whole", tally_json_sum(whole),
				  "share_of_whole", tally_json_share(total, whole)));
	buckets_describe(&timeline->buckets, answer);
	set_coverage(timeline, answer);
	json_object_set(answer, "series", series);
	return answer;
}

json_t *timeline_answer(const Survey *survey, const struct series_options *options,
			enum tally_value value, const char *function, GError **error)
{
	g_auto(Timeline) timeline = { .survey = survey, .value = value, .function = function };
	Store *store = survey->selection->archive->store;

	timeline_init(&timeline, options->by);
	if (!buckets_plan(&timeline.buckets, survey, options->step_ns, error) ||
	    (function && !learn_names(&timeline, error)) ||
	    !store_stacks(store, &timeline.buckets.query, options->by,
			  function ? timeline.tree : NULL, add_group, &timeline, error) ||
	    !store_facts(store, &timeline.buckets.query, add_facts, &timeline, error))
		return NULL;
	return timeline_json(&timeline, options->limit, error);
}
