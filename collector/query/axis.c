#include "collector/query/axis.h"

#include "collector/query/buckets.h"
#include "tally/profile/costs.h"

/* Hosts beyond this many share units, which bounds memory and costs almost no power. */
#define MAX_UNITS 64
/* Long buckets keep neighbours nearly independent. Both sides' fit in MAX_UNITS. */
#define MOST_BUCKETS 20

struct Axis {
	const struct chosen *chosen;
	struct tally_cost *costs[TALLY_SIDES][MAX_UNITS]; /* for each chosen function; or NULL */
	u128 totals[TALLY_SIDES][MAX_UNITS];
	double weights[TALLY_SIDES][MAX_UNITS]; /* the totals again */
	size_t counts[TALLY_SIDES];
	bool ample[TALLY_SIDES], may_borrow;
};

/* One side's pass over the store. */
struct pass {
	Axis *axis;
	enum tally_side side;
	const Selection *selection;
	GHashTable *ranks; /* of agents, for the axis of hosts */
	GHashTable *seen;  /* those that have samples */
	const struct buckets *buckets;
	size_t first_unit;

	TallyTree *tree;
	GArray *names;
	GArray *links;
	uint64_t *last_row; /* for each chosen function, the last that counted toward it */
	uint64_t n_rows;
};

/* A node of the tree, with all that a walk to the root needs in one place. */
struct link {
	uint32_t parent;
	uint32_t chosen; /* plus one */
};

static void extend_links(struct pass *pass)
{
	const struct chosen *chosen = pass->axis->chosen;
	size_t n_nodes, known = pass->links->len;
	const struct tally_tree_node *nodes = tally_tree_nodes(pass->tree, &n_nodes);
	struct link *links = (struct link *)g_array_set_size(pass->links, n_nodes)->data;

	namer_extend(chosen->namer, pass->tree, pass->names);
	for (size_t node = MAX(known, 1); node < n_nodes; node++) {
		uint32_t name = g_array_index(pass->names, uint32_t, nodes[node].function);
		uint32_t parent = nodes[node].parent;

		links[node].parent = links[parent].chosen ? parent : links[parent].parent;
		links[node].chosen = name < chosen->n_names ? chosen->index_of_name[name] : 0;
	}
}

static void add_row(struct pass *pass, struct tally_cost *costs, uint32_t node, u128 value)
{
	const struct link *links = (const struct link *)pass->links->data;

	pass->n_rows++;
	if (links[node].chosen)
		costs[links[node].chosen - 1].self += value;
	for (; node; node = links[node].parent) {
		uint32_t chosen = links[node].chosen;

		if (!chosen || pass->last_row[chosen - 1] == pass->n_rows)
			continue;
		pass->last_row[chosen - 1] = pass->n_rows;
		costs[chosen - 1].total += value;
	}
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	struct pass *pass = context;
	Axis *axis = pass->axis;
	void *agent = NULL, *rank = NULL;
	struct tally_cost **costs;
	size_t unit;

	if (pass->ranks &&
	    !g_hash_table_lookup_extended(pass->ranks, group->values[0], &agent, &rank))
		return true;
	unit = pass->ranks ? GPOINTER_TO_SIZE(rank)
			   : pass->first_unit + buckets_index(pass->buckets, group->bucket_ns);
	if (group->n_rows)
		g_hash_table_add(pass->seen, GSIZE_TO_POINTER(unit));
	unit %= MAX_UNITS;
	costs = &axis->costs[pass->side][unit];
	if (!*costs)
		*costs = g_new0(struct tally_cost, axis->chosen->n + 1);
	extend_links(pass);
	for (const struct store_weight *row = group->rows; row < group->rows + group->n_rows;
	     row++) {
		u128 value = axis->chosen->value == VALUE_SAMPLES ? row->samples : row->weight;

		axis->totals[pass->side][unit] += value;
		add_row(pass, *costs, row->node, value);
	}
	return selection_check(pass->selection, 2 * tally_tree_bytes(pass->tree), error);
}

static bool run_pass(struct pass *pass, GError **error)
{
	static const char *const by_agent[] = { "agent", NULL };
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(TallyTree) tree = tally_tree_new();
	g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) links = g_array_new(false, true, sizeof(struct link));
	g_autofree uint64_t *last_row = g_new0(uint64_t, pass->axis->chosen->n + 1);
	struct store_query query = pass->ranks ? pass->selection->query : pass->buckets->query;
	double *weights = pass->axis->weights[pass->side];

	/* What is cut is not given unit by unit. */
	query.max_nodes = 0;
	pass->seen = seen;
	pass->tree = tree;
	pass->names = names;
	pass->links = links;
	pass->last_row = last_row;
	if (!store_stacks(pass->selection->archive->store, &query, pass->ranks ? by_agent : NULL,
			  tree, add_group, pass, error))
		return false;
	for (size_t unit = 0; unit < MAX_UNITS; unit++)
		weights[unit] = pass->axis->totals[pass->side][unit];
	pass->axis->counts[pass->side] = g_hash_table_size(seen);
	/* Rounded, so that units of not quite equal weight still count whole. */
	pass->axis->ample[pass->side] =
		noise_effective_units(weights, MAX_UNITS) + 0.5 >= NOISE_LEAST_UNITS;
	return true;
}

/* Numbers the agents of both sides in order, so that each is in the same unit on both. */
static GHashTable *rank_agents(const Survey *const *surveys)
{
	GHashTable *ranks = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GList) agents = NULL;
	size_t rank = 0;

	for (int side = 0; side < TALLY_SIDES; side++) {
		for (size_t i = 0; i < surveys[side]->sources->len; i++) {
			const struct surveyed *source = surveys[side]->sources->pdata[i];

			if (source->readings)
				g_hash_table_add(ranks, (char *)source->is.agent);
		}
	}
	agents = g_list_sort(g_hash_table_get_keys(ranks), (GCompareFunc)strcmp);
	for (const GList *agent = agents; agent; agent = agent->next)
		g_hash_table_insert(ranks, agent->data, GSIZE_TO_POINTER(rank++));
	return ranks;
}

Axis *axis_of_hosts(const Survey *const *surveys, const struct chosen *chosen, GError **error)
{
	g_autoptr(GHashTable) ranks = rank_agents(surveys);
	g_autoptr(Axis) axis = g_new0(Axis, 1);

	axis->chosen = chosen;
	axis->may_borrow = true;
	for (int side = 0; side < TALLY_SIDES; side++)
		if (!run_pass(&(struct pass){ axis, side, surveys[side]->selection, ranks }, error))
			return NULL;
	return g_steal_pointer(&axis);
}

/* Cuts the time that has data, which may be a small part of the range. */
static bool plan_buckets(struct buckets *buckets, const Survey *survey, GError **error)
{
	const struct store_query *query = &survey->selection->query;
	struct tally_facts facts = survey_total(survey, query->event);
	int64_t from_ns = MAX((int64_t)facts.low[LOW_START_NS], query->from_ns);
	int64_t to_ns = CLAMP((int64_t)facts.high[HIGH_END_NS], from_ns, query->to_ns);

	return buckets_plan_part(buckets, survey->selection, from_ns, to_ns,
				 buckets_round_step(to_ns - from_ns, MOST_BUCKETS), error);
}

Axis *axis_of_time(const Survey *const *surveys, const struct chosen *chosen, GError **error)
{
	g_autoptr(Axis) axis = g_new0(Axis, 1);
	struct buckets buckets[TALLY_SIDES];
	size_t first_units[TALLY_SIDES] = { 0 };
	int early, late;

	axis->chosen = chosen;
	for (int side = 0; side < TALLY_SIDES; side++)
		if (!plan_buckets(&buckets[side], surveys[side], error))
			return NULL;
	/* A bucket that both sides have is one unit. */
	late = buckets[SIDE_BASE].first_ns > buckets[SIDE_MAIN].first_ns;
	early = !late;
	first_units[late] = buckets[early].n;
	if (buckets[early].query.step_ns == buckets[late].query.step_ns)
		first_units[late] =
			MIN(buckets[early].n,
			    (size_t)((buckets[late].first_ns - buckets[early].first_ns) /
				     buckets[early].query.step_ns));
	for (int side = 0; side < TALLY_SIDES; side++)
		if (!run_pass(&(struct pass){ axis, side, surveys[side]->selection,
					      .buckets = &buckets[side],
					      .first_unit = first_units[side] },
			      error))
			return NULL;
	return g_steal_pointer(&axis);
}

void axis_free(Axis *axis)
{
	for (int side = 0; side < TALLY_SIDES; side++)
		for (size_t unit = 0; unit < MAX_UNITS; unit++)
			g_free(axis->costs[side][unit]);
	g_free(axis);
}

size_t axis_count(const Axis *axis, enum tally_side side)
{
	return axis->counts[side];
}

bool axis_is_usable(const Axis *axis)
{
	if (axis->may_borrow && axis->counts[SIDE_MAIN] && axis->counts[SIDE_BASE])
		return axis->ample[SIDE_MAIN] || axis->ample[SIDE_BASE];
	return axis->ample[SIDE_MAIN] && axis->ample[SIDE_BASE];
}

struct noise axis_noise(const Axis *axis, size_t index, bool of_total)
{
	double parts[TALLY_SIDES][MAX_UNITS] = { 0 };
	struct noise_units units = { { parts[0], parts[1] },
				     { axis->weights[0], axis->weights[1] },
				     MAX_UNITS };

	if (!axis_is_usable(axis))
		return (struct noise){ 0 };
	for (int side = 0; side < TALLY_SIDES; side++) {
		for (size_t unit = 0; unit < MAX_UNITS; unit++) {
			const struct tally_cost *costs = axis->costs[side][unit];

			if (costs)
				parts[side][unit] =
					of_total ? costs[index].total : costs[index].self;
		}
	}
	if (axis->ample[SIDE_MAIN] && axis->ample[SIDE_BASE])
		return noise_between(&units);
	return noise_borrowed(&units, axis->ample[SIDE_BASE] ? SIDE_BASE : SIDE_MAIN);
}
