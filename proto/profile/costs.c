#include "tally/profile/costs.h"

#include <math.h>

#include "proto/profile/model.h"

#define Z_95 1.959964

/* The nodes in some depth-first order, so that each one's descendants follow it. */
static uint32_t *depth_first(const TallyProfile *profile, const uint32_t *sizes)
{
	size_t n_nodes = profile->trie.n_nodes;
	g_autofree uint32_t *next_free = g_new(uint32_t, n_nodes);
	uint32_t *order = g_new0(uint32_t, n_nodes);

	next_free[0] = 1;
	for (size_t node = 1; node < n_nodes; node++) {
		uint32_t *place = &next_free[profile->trie.nodes[node].parent];

		order[*place] = node;
		next_free[node] = *place + 1;
		*place += sizes[node];
	}
	return order;
}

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
	const struct tally_tree_node *nodes = profile->trie.nodes;
	struct tally_cost *costs = g_new0(struct tally_cost, profile->names->len);
	g_autofree uint32_t *counted_until = g_new0(uint32_t, profile->names->len);
	g_autofree uint32_t *sizes = profile_node_sizes(profile);
	g_autofree uint32_t *order = depth_first(profile, sizes);
	g_autofree u128 *totals = profile_node_totals(profile, side, value);

	for (size_t i = 0; i < leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

		costs[nodes[leaf->node].function].self += leaf->value[value];
	}
	for (size_t i = 1; i < profile->trie.n_nodes; i++) {
		uint32_t node = order[i], name = nodes[node].function;

		if (i < counted_until[name])
			continue;
		costs[name].total += totals[node];
		counted_until[name] = i + sizes[node];
	}
	if (profile->sides[side].cuts[value])
		restore_cuts(profile, profile->sides[side].cuts[value], totals[0], costs);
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
	double samples = MIN(profile->sides[side].total[VALUE_SAMPLES], sampling->kept);
	double weight = sampling->kept_weight, worth;

	if (sampling->unknown)
		return 0;
	if (value == VALUE_SAMPLES || sampling->weight_squares <= 0)
		return samples;
	worth = weight * weight / (sampling->weight_squares * (double)sampling->kept);
	/* A float forgets the last bits of the squares, which depend on the order of their sum. */
	return samples * MIN((float)worth, 1);
}

json_t *tally_json_share(u128 part, u128 whole)
{
	return tally_json_real(whole ? (double)part / (double)whole : NAN);
}

/* What shares are taken of. */
struct scale {
	u128 total, whole;
	double samples;
	size_t max_rows;
};

static struct scale scale_of(const TallyProfile *profile, enum tally_side side,
			     const struct tally_render *render)
{
	u128 total = tally_profile_total(profile, side, render->value);

	return (struct scale){
		.total = total,
		.whole = MAX(render->whole, total),
		.samples = tally_profile_effective_samples(profile, side, render->value),
		.max_rows = render->max_rows ? render->max_rows : TALLY_DEFAULT_ROWS,
	};
}

/* Wilson's score interval, which stays inside [0, 1] and holds for rare functions too. */
static json_t *interval_json(u128 part, const struct scale *scale)
{
	double share, pull, centre, reach;

	if (scale->samples <= 0 || !scale->total)
		return json_null();
	share = (double)part / (double)scale->total;
	pull = Z_95 * Z_95 / scale->samples;
	centre = (share + pull / 2) / (1 + pull);
	reach = sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull);
	return json_pack("[oo]", tally_json_real(part ? centre - reach : 0),
			 tally_json_real(part < scale->total ? centre + reach : 1));
}

static json_t *name_json(const struct tally_name *name)
{
	return json_pack("{ssss}", "name", name->text, "kind", tally_kind_text(name->kind));
}

/* Sets `key` and its shares; to null where `part` is NULL. */
static void set_cost(json_t *row, const char *key, const u128 *part, const struct scale *scale)
{
	g_autofree char *share = g_strconcat(key, "_share", NULL);
	g_autofree char *interval = g_strconcat(key, "_interval", NULL);
	g_autofree char *of_whole = g_strconcat(key, "_share_of_whole", NULL);

	json_object_set_new(row, key, part ? tally_json_sum(*part) : json_null());
	json_object_set_new(row, share, part ? tally_json_share(*part, scale->total) : json_null());
	json_object_set_new(row, interval, part ? interval_json(*part, scale) : json_null());
	json_object_set_new(row, of_whole,
			    part ? tally_json_share(*part, scale->whole) : json_null());
}

static json_t *row_json(const struct tally_name *name, const u128 *self, const u128 *total,
			const struct scale *scale)
{
	json_t *row = name_json(name);

	set_cost(row, "self", self, scale);
	set_cost(row, "total", total, scale);
	return row;
}

static const struct tally_name other = { TALLY_OTHER, KIND_MARKER };

static u128 self_past(const GArray *ranked, const struct tally_cost *costs, size_t shown)
{
	u128 hidden = 0;

	for (size_t i = shown; i < ranked->len; i++)
		hidden += costs[g_array_index(ranked, uint32_t, i)].self;
	return hidden;
}

json_t *tally_costs_json(const TallyProfile *profile, const struct tally_render *render)
{
	g_autofree struct tally_cost *costs =
		tally_profile_costs(profile, SIDE_MAIN, render->value);
	g_autoptr(GArray) ranked = tally_costs_rank(profile, costs);
	struct scale scale = scale_of(profile, SIDE_MAIN, render);
	u128 hidden = self_past(ranked, costs, scale.max_rows);
	json_t *rows = json_array();

	for (size_t i = 0; i < MIN(ranked->len, scale.max_rows); i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);

		json_array_append_new(rows,
				      row_json(profile_name_at(profile, name), &costs[name].self,
					       &costs[name].total, &scale));
	}
	/* Totals overlap, so those of the hidden rows have no sum. */
	if (hidden)
		json_array_append_new(rows, row_json(&other, &hidden, NULL, &scale));
	return rows;
}

static json_t *neighbour_json(const struct tally_name *name, u128 total, u128 of)
{
	json_t *row = name_json(name);

	json_object_set_new(row, "total", tally_json_sum(total));
	json_object_set_new(row, "share", tally_json_share(total, of));
	return row;
}

static json_t *neighbours_json(const TallyProfile *profile, const struct tally_cost *costs, u128 of,
			       size_t max_rows)
{
	g_autoptr(GArray) ranked = tally_costs_rank(profile, costs);
	u128 hidden = self_past(ranked, costs, max_rows);
	json_t *rows = json_array();

	for (size_t i = 0; i < MIN(ranked->len, max_rows); i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);

		json_array_append_new(
			rows, neighbour_json(profile_name_at(profile, name), costs[name].self, of));
	}
	if (hidden)
		json_array_append_new(rows, neighbour_json(&other, hidden, of));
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

json_t *tally_costs_function_json(const TallyProfile *profile, const char *function,
				  const struct tally_render *render)
{
	g_autofree struct tally_cost *callers = g_new0(struct tally_cost, profile->names->len);
	g_autofree struct tally_cost *callees = g_new0(struct tally_cost, profile->names->len);
	const GArray *leaves = profile->sides[SIDE_MAIN].leaves;
	struct scale scale = scale_of(profile, SIDE_MAIN, render);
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
	return json_pack("{so?soso}", "function",
			 own.total ? row_json(profile_name_at(profile, wanted), &own.self,
					      &own.total, &scale)
				   : NULL,
			 "callers", neighbours_json(profile, callers, own.total, scale.max_rows),
			 "callees", neighbours_json(profile, callees, own.total, scale.max_rows));
}

static u128 lost_value(const TallyProfile *profile, enum tally_side side, enum tally_value value)
{
	uint32_t lost = tally_profile_find(profile, TALLY_LOST);
	u128 sum = 0;

	for (size_t node = 1; lost != TALLY_NO_NAME && node < profile->trie.n_nodes; node++)
		if (profile->trie.nodes[node].function == lost)
			sum += profile_self(profile, side, node, value);
	return sum;
}

json_t *tally_costs_summary_json(const TallyProfile *profile, enum tally_side side,
				 const struct tally_render *render)
{
	struct scale scale = scale_of(profile, side, render);
	bool unknown = profile->sampling[side].unknown;

	return json_pack(
		"{sosssssososososo}", "event", tally_json_text(render->event), "unit",
		profile_unit(profile, render->event, render->value), "value",
		tally_value_text(render->value), "total", tally_json_sum(scale.total), "samples",
		tally_json_sum(tally_profile_total(profile, side, VALUE_SAMPLES)), "lost",
		unknown ? json_null() : tally_json_sum(lost_value(profile, side, render->value)),
		"whole", tally_json_sum(scale.whole), "share_of_whole",
		tally_json_share(scale.total, scale.whole));
}
