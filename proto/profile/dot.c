#include "tally/profile/dot.h"

#include "proto/profile/format.h"
#include "tally/base/intern.h"
#include "tally/profile/costs.h"

/* Both are ranks, counted from 1. */
struct call {
	uint32_t caller, callee;
};

static void append_quoted(GString *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			g_string_append_c(out, '\\');
		g_string_append_c(out, *text);
	}
}

static void append_cost(GString *out, const TallyProfile *profile,
			const struct tally_render *render, u128 value)
{
	u128 whole = tally_profile_total(profile, SIDE_MAIN, render->value);

	g_string_append_printf(out, "%s (%.2f%%)",
			       amount_text(value, render_unit(profile, render, render->value)).text,
			       100 * (double)value / (double)MAX(whole, 1));
}

/* Returns each name's rank, or 0 for one that is left out. */
static uint32_t *write_functions(GString *out, const TallyProfile *profile,
				 const struct tally_render *render)
{
	g_autofree struct tally_cost *costs =
		tally_profile_costs(profile, SIDE_MAIN, render->value);
	g_autoptr(GArray) ranked = tally_costs_rank(profile, costs, SORT_TOTAL);
	uint32_t *ranks = g_new0(uint32_t, profile->names->len);

	for (uint32_t i = 0; i < ranked->len; i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);

		if (i >= render->max_nodes && !tally_name_is_loss(profile_name_at(profile, name)))
			continue;
		ranks[name] = i + 1;
		g_string_append_printf(out, "N%u [label=\"", ranks[name]);
		append_quoted(out, profile_name_at(profile, name)->text);
		append_cost(g_string_append(out, "\\n"), profile, render, costs[name].self);
		append_cost(g_string_append(out, "\\nof "), profile, render, costs[name].total);
		g_string_append(out, "\"]\n");
	}
	return ranks;
}

/* A call counts once in a stack however often it recurs there, as a function does. */
static void write_calls(GString *out, const TallyProfile *profile,
			const struct tally_render *render, const uint32_t *ranks)
{
	size_t n_nodes = profile->trie.n_nodes;
	const struct tally_tree_node *nodes = profile->trie.nodes;
	g_autofree struct tally_tree_node *by_call = g_new0(struct tally_tree_node, n_nodes);
	struct tally_intern calls;

	tally_intern_init(&calls, sizeof(struct call), sizeof(struct call));
	tally_intern_add(&calls, &(struct call){ 0 });
	for (size_t node = 1; node < n_nodes; node++) {
		struct call call = { ranks[nodes[nodes[node].parent].function],
				     ranks[nodes[node].function] };

		by_call[node].parent = nodes[node].parent;
		if (call.caller && call.callee)
			by_call[node].function = tally_intern_add(&calls, &call);
	}

	g_autoptr(TallyCostWalk) walk = tally_cost_walk_new(calls.n_rows);
	g_autofree struct tally_cost *costs = g_new0(struct tally_cost, calls.n_rows);

	tally_cost_walk_extend(walk, by_call, n_nodes, NULL);
	for (size_t node = 1; node < n_nodes; node++)
		tally_cost_walk_add(walk, node,
				    profile_self(profile, SIDE_MAIN, node, render->value), costs);
	for (uint32_t i = 1; i < calls.n_rows; i++) {
		const struct call *call = tally_intern_row(&calls, i);

		g_string_append_printf(out, "N%u -> N%u [label=\"", call->caller, call->callee);
		append_cost(out, profile, render, costs[i].total);
		g_string_append(out, "\"]\n");
	}
	tally_intern_clear(&calls);
}

char *tally_profile_dot(const TallyProfile *profile, const struct tally_render *render)
{
	GString *out = g_string_new("digraph profile {\nnode [shape=box]\nlabel=\"");
	g_auto(GStrv) heading = heading_lines(profile, render);

	for (char **line = heading; *line; line++) {
		append_quoted(out, *line);
		g_string_append(out, "\\l");
	}

	g_autofree uint32_t *ranks = write_functions(g_string_append(out, "\"\n"), profile, render);

	write_calls(out, profile, render, ranks);
	return g_string_free(g_string_append(out, "}\n"), false);
}
