#include "tally/profile/costs.h"

#include <math.h>

#include "proto/profile/model.h"
#include "tally/audit/selection.h"

#define Z_95 1.959964

void tally_profile_add_cut(TallyProfile *profile, enum tally_side side, enum tally_value value,
			   uint32_t name, struct tally_cost cost)
{
	GArray **cuts = &profile->sides[side].cuts[value];

	if (!*cuts)
		*cuts = g_array_new(false, true, sizeof(cost));
	if (name >= (*cuts)->len)
		g_array_set_size(*cuts, name + 1);
	g_array_index(*cuts, struct tally_cost, name).self += cost.self;
	g_array_index(*cuts, struct tally_cost, name).total += cost.total;
}

/* Moves what "[other]" stands in for back to the functions that it came from. */
static void restore_cuts(const TallyProfile *profile, const GArray *cuts, u128 total,
			 struct tally_cost *costs)
{
	uint32_t other = tally_profile_find(profile, TALLY_OTHER);
	u128 restored = 0;

	for (size_t name = 0; name < cuts->len; name++) {
		const struct tally_cost *cut = &g_array_index(cuts, struct tally_cost, name);

		costs[name].self += cut->self;
		/* Two nameless functions of one stack may have been given one name since. */
		costs[name].total = MIN(costs[name].total + cut->total, total);
		restored += cut->self;
	}
	if (other != TALLY_NO_NAME)
		costs[other].total = costs[other].self -= MIN(restored, costs[other].self);
}

struct tally_cost *tally_profile_costs(const TallyProfile *profile, enum tally_side side,
				       enum tally_value value)
{
	const GArray *leaves = profile->sides[side].leaves;
	struct tally_cost *costs = g_new0(struct tally_cost, profile->names->len);
	g_autoptr(TallyCostWalk) walk = tally_cost_walk_new(profile->names->len);

	tally_cost_walk_extend(walk, profile->trie.nodes, profile->trie.n_nodes, NULL);
	for (size_t i = 0; i < leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

		tally_cost_walk_add(walk, leaf->node, leaf->value[value], costs);
	}
	if (profile->sides[side].cuts[value])
		restore_cuts(profile, profile->sides[side].cuts[value],
			     profile->sides[side].total[value], costs);
	return costs;
}

struct ranking {
	const TallyProfile *profile;
	const struct tally_cost *costs;
};

static int compare_costs(const void *left, const void *right, void *context)
{
	const struct ranking *ranking = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct tally_cost *costs = ranking->costs;

	if (costs[a].self != costs[b].self)
		return costs[a].self > costs[b].self ? -1 : 1;
	if (costs[a].total != costs[b].total)
		return costs[a].total > costs[b].total ? -1 : 1;
	return tally_name_compare(profile_name_at(ranking->profile, a),
				  profile_name_at(ranking->profile, b));
}

GArray *tally_costs_rank(const TallyProfile *profile, const struct tally_cost *costs)
{
	GArray *ranked = g_array_new(false, false, sizeof(uint32_t));

	for (uint32_t name = 0; name < profile->names->len; name++)
		if (costs[name].self ||
		    (costs[name].total && profile_name_at(profile, name)->kind != KIND_PROCESS))
			g_array_append_val(ranked, name);
	g_array_sort_with_data(ranked, compare_costs, &(struct ranking){ profile, costs });
	return ranked;
}

/* Kish's formula: unequal weights carry less information than their number suggests. */
double tally_profile_effective_samples(const TallyProfile *profile, enum tally_side side,
				       enum tally_value value)
{
	const struct sampling *sampling = &profile->sampling[side];
	double samples = MIN(tally_profile_kept(profile, side, VALUE_SAMPLES), sampling->kept);
	double weight = sampling->kept_weight, worth;

	if (sampling->unknown)
		return 0;
	if (value == VALUE_SAMPLES || sampling->weight_squares <= 0)
		return samples;
	worth = weight * weight / (sampling->weight_squares * (double)sampling->kept);
	/* A float forgets the last bits of the squares, which depend on the order of their sum. */
	return samples * MIN((float)worth, 1);
}

/* What shares are taken of. */
struct scale {
	u128 total, whole;
	double samples;
	double missing; /* what the sources measured and did not keep, any of which may belong here
			 */
	double undrawn; /* the part of that which is not in `total` */
	size_t max_rows;
};

/* What the kernel's throttling hid of the event, which only the audit's ledger can tell. */
static double throttled_value(const struct sampling *sampling, const struct tally_render *render)
{
	for (size_t i = 0; render->audit && i < render->audit->n_events; i++) {
		const struct tally_event_result *event = &render->audit->events[i];
		double weight = event->figures[FIGURE_LEDGER + TERM_THROTTLED].value;

		if (!event->figures[FIGURE_KEPT].known || !g_str_equal(event->event, render->event))
			continue;
		if (render->value == VALUE_WEIGHT)
			return weight;
		return weight * sampling->kept / fmax(sampling->kept_weight, 1);
	}
	return 0;
}

static struct scale scale_of(const TallyProfile *profile, const struct tally_render *render)
{
	u128 total = tally_profile_total(profile, SIDE_MAIN, render->value);
	const struct sampling *sampling = &profile->sampling[SIDE_MAIN];
	double missing = sampling->losses[render->value] + throttled_value(sampling, render);
	double drawn = total - tally_profile_kept(profile, SIDE_MAIN, render->value);
	bool of_leader = render->audit && tally_audit_shows_leader_stacks(render->audit);

	return (struct scale){
		.total = total,
		.whole = MAX(render->whole, total),
		.samples = of_leader ? 0
				     : tally_profile_effective_samples(profile, SIDE_MAIN,
								       render->value),
		.missing = missing,
		.undrawn = fmax(missing - drawn, 0),
		.max_rows = render->max_rows ? render->max_rows : TALLY_DEFAULT_ROWS,
	};
}

/* The interval is Wilson's score interval, which stays inside [0, 1] and holds for rare functions.
 */
static struct tally_share share_of(u128 part, const struct scale *scale)
{
	struct tally_share result = { part, NAN, NAN, NAN, NAN };

	if (scale->whole)
		result.share_of_whole = (double)part / (double)scale->whole;
	if (scale->total)
		result.share = (double)part / (double)scale->total;
	if (scale->samples <= 0 || !scale->total)
		return result;

	double share = result.share, pull = Z_95 * Z_95 / scale->samples;
	double centre = (share + pull / 2) / (1 + pull);
	double reach = sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull);

	result.low = part ? centre - reach : 0;
	result.high = part < scale->total ? centre + reach : 1;
	return result;
}

/* Widens the interval to hold if none of the missing samples are the function's, or all of them. */
static struct tally_share share_allowing_for_loss(u128 part, const struct scale *scale)
{
	struct tally_share result = share_of(part, scale);
	double total = scale->total, most = total + scale->undrawn;

	if (isnan(result.low) || !scale->missing)
		return result;
	result.low *= total / most;
	result.high = fmin((result.high * total + scale->missing) / most, 1);
	return result;
}

static struct tally_function_row row_of(const struct tally_name *name, struct tally_cost cost,
					const struct scale *scale)
{
	struct tally_share (*share)(u128, const struct scale *) =
		name && tally_name_is_loss(name) ? share_of : share_allowing_for_loss;

	return (struct tally_function_row){ name, share(cost.self, scale), share(cost.total, scale),
					    true };
}

static const struct tally_name other = { TALLY_OTHER, KIND_MARKER };

static u128 self_past(const GArray *ranked, const struct tally_cost *costs, size_t shown)
{
	u128 hidden = 0;

	for (size_t i = shown; i < ranked->len; i++)
		hidden += costs[g_array_index(ranked, uint32_t, i)].self;
	return hidden;
}

GArray *tally_costs_top(const TallyProfile *profile, const struct tally_render *render)
{
	g_autofree struct tally_cost *costs =
		tally_profile_costs(profile, SIDE_MAIN, render->value);
	g_autoptr(GArray) ranked = tally_costs_rank(profile, costs);
	struct scale scale = scale_of(profile, render);
	u128 hidden = self_past(ranked, costs, scale.max_rows);
	GArray *rows = g_array_new(false, false, sizeof(struct tally_function_row));

	for (size_t i = 0; i < MIN(ranked->len, scale.max_rows); i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);
		struct tally_function_row row =
			row_of(profile_name_at(profile, name), costs[name], &scale);

		g_array_append_val(rows, row);
	}
	if (hidden)
		g_array_append_vals(rows,
				    (&(struct tally_function_row){
					    &other, share_allowing_for_loss(hidden, &scale) }),
				    1);
	return rows;
}

static GArray *rank_neighbours(const TallyProfile *profile, const struct tally_cost *costs,
			       size_t max_rows)
{
	g_autoptr(GArray) ranked = tally_costs_rank(profile, costs);
	struct tally_neighbour hidden = { &other, self_past(ranked, costs, max_rows) };
	GArray *rows = g_array_new(false, false, sizeof(struct tally_neighbour));

	for (size_t i = 0; i < MIN(ranked->len, max_rows); i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);
		struct tally_neighbour row = { profile_name_at(profile, name), costs[name].self };

		g_array_append_val(rows, row);
	}
	if (hidden.total)
		g_array_append_val(rows, hidden);
	return rows;
}

/* The names on either side of a function in one stack. */
struct neighbours {
	uint32_t caller; /* of its outermost frame; TALLY_NO_NAME if it is absent */
	uint32_t callee; /* of its innermost frame; TALLY_NO_NAME if that was sampled */
};

static struct neighbours find_neighbours(const TallyProfile *profile, uint32_t node,
					 uint32_t wanted)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;
	struct neighbours found = { TALLY_NO_NAME, TALLY_NO_NAME };

	for (; node; node = nodes[node].parent) {
		if (nodes[node].function == wanted)
			found.caller = nodes[nodes[node].parent].function;
		else if (found.caller == TALLY_NO_NAME)
			found.callee = nodes[node].function;
	}
	return found;
}

TallyNeighbours tally_costs_neighbours(const TallyProfile *profile, const char *function,
				       const struct tally_render *render)
{
	g_autofree struct tally_cost *callers = g_new0(struct tally_cost, profile->names->len);
	g_autofree struct tally_cost *callees = g_new0(struct tally_cost, profile->names->len);
	const GArray *leaves = profile->sides[SIDE_MAIN].leaves;
	struct scale scale = scale_of(profile, render);
	uint32_t wanted = tally_profile_find(profile, function);
	struct tally_cost own = { 0 };

	for (size_t i = 0; i < leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);
		struct neighbours found = find_neighbours(profile, leaf->node, wanted);
		u128 value = leaf->value[render->value];

		if (found.caller == TALLY_NO_NAME)
			continue;
		own.total += value;
		callers[found.caller].self += value;
		if (found.callee == TALLY_NO_NAME)
			own.self += value;
		else
			callees[found.callee].self += value;
	}
	return (TallyNeighbours){
		.function =
			row_of(own.total ? profile_name_at(profile, wanted) : NULL, own, &scale),
		.callers = rank_neighbours(profile, callers, scale.max_rows),
		.callees = rank_neighbours(profile, callees, scale.max_rows),
	};
}

void tally_neighbours_clear(TallyNeighbours *neighbours)
{
	g_clear_pointer(&neighbours->callers, g_array_unref);
	g_clear_pointer(&neighbours->callees, g_array_unref);
}
