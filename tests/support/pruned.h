/* Holds a profile that was pruned against the same one whole. Include it after unit.h. */
#pragma once

#include "tally/profile/costs.h"
#include "tally/profile/prune.h"

/* The index in `to` of each name in `from`. It adds those that are missing. */
static inline uint32_t *pruned_names(TallyProfile *to, const TallyProfile *from)
{
	size_t n_names;
	const struct tally_name *names = tally_profile_names(from, &n_names);
	uint32_t *map = g_new0(uint32_t, n_names);

	for (size_t i = 1; i < n_names; i++)
		map[i] = tally_profile_name(to, names[i].text, names[i].kind);
	return map;
}

/* The total of each of the profile's paths, by its node in `paths`, which gains those it lacks. */
static inline GArray *pruned_totals(TallyProfile *paths, const TallyProfile *profile,
				    enum tally_value value)
{
	size_t n_nodes, n_paths;
	const struct tally_tree_node *nodes = tally_profile_nodes(profile, &n_nodes);
	g_autofree uint32_t *names = pruned_names(paths, profile), *map = g_new0(uint32_t, n_nodes);
	GArray *totals = g_array_new(false, true, sizeof(u128));

	for (size_t i = 1; i < n_nodes; i++)
		map[i] = tally_profile_child(paths, map[nodes[i].parent], names[nodes[i].function]);
	tally_profile_nodes(paths, &n_paths);
	g_array_set_size(totals, n_paths);
	for (size_t i = 1; i < n_nodes; i++)
		for (uint32_t at = i; at; at = nodes[at].parent)
			g_array_index(totals, u128, map[at]) +=
				tally_profile_self(profile, i, value);
	return totals;
}

static inline void assert_pruned_costs(const TallyProfile *pruned, const TallyProfile *exact,
				       enum tally_value value)
{
	g_autoptr(TallyProfile) both = tally_profile_new();
	g_autofree uint32_t *of_pruned = pruned_names(both, pruned);
	g_autofree uint32_t *of_exact = pruned_names(both, exact);
	g_autofree struct tally_cost *costs = tally_profile_costs(pruned, SIDE_MAIN, value);
	size_t n_names, n_pruned, n_nodes;
	const struct tally_tree_node *nodes = tally_profile_nodes(exact, &n_nodes);
	g_autofree struct tally_cost *truth = NULL;
	g_autoptr(TallyCostWalk) walk = NULL;

	tally_profile_names(both, &n_names);
	tally_profile_names(pruned, &n_pruned);
	truth = g_new0(struct tally_cost, n_names);
	/* This goes stack by stack, which tally_profile_costs() does not. */
	walk = tally_cost_walk_new(n_names);
	tally_cost_walk_extend(walk, nodes, n_nodes, of_exact);
	for (size_t i = 1; i < n_nodes; i++)
		tally_cost_walk_add(walk, i, tally_profile_self(exact, i, value), truth);
	for (size_t i = 1; i < n_pruned; i++) {
		truth[of_pruned[i]].self -= costs[i].self;
		truth[of_pruned[i]].total -= costs[i].total;
	}
	for (size_t i = 1; i < n_names; i++)
		if (truth[i].self || truth[i].total)
			fail_msg("%s has the wrong cost",
				 tally_profile_names(both, &n_names)[i].text);
}

/* Returns whether any path falls short. */
static inline bool assert_pruned_from(const TallyProfile *pruned, const TallyProfile *exact)
{
	bool inexact = false;

	for (int value = 0; value < TALLY_VALUES; value++) {
		g_autoptr(TallyProfile) paths = tally_profile_new();
		g_autoptr(GArray) truth = pruned_totals(paths, exact, value);
		g_autoptr(GArray) shown = pruned_totals(paths, pruned, value);
		u128 error = tally_profile_tree_error(pruned, SIDE_MAIN, value);
		size_t n_paths;
		const struct tally_tree_node *nodes = tally_profile_nodes(paths, &n_paths);

		assert_true(tally_profile_total(pruned, SIDE_MAIN, value) ==
			    tally_profile_total(exact, SIDE_MAIN, value));
		assert_pruned_costs(pruned, exact, value);
		g_array_set_size(truth, n_paths);
		for (size_t i = 1; i < n_paths; i++) {
			u128 is = g_array_index(truth, u128, i),
			     seems = g_array_index(shown, u128, i);

			if (nodes[i].function == tally_profile_find(paths, TALLY_OTHER))
				continue;
			assert_true(seems <= is && is - seems <= error);
			inexact |= seems < is;
		}
	}
	return inexact;
}
