/* A profile as JSON. Nodes are parallel arrays, which have no depth for a parser to refuse. */
#include "proto/profile/format.h"
#include "tally/profile/costs.h"
#include "tally/profile/prune.h"

static json_t *finish_array(GString *items)
{
	items->str[0] = '[';
	g_string_append_c(items, ']');
	return tally_json_verbatim(items->str, items->len);
}

static void append_item(GString *items, i128 value)
{
	g_string_append_c(items, ',');
	g_string_append(items, tally_digits(value).text);
}

static void set_shape(json_t *nodes, const Layout *layout)
{
	g_autoptr(GString) parents = g_string_new(NULL);
	g_autoptr(GString) names = g_string_new(NULL);

	for (size_t i = 0; i < layout->n_places; i++) {
		append_item(parents, i ? (i128)layout->places[i].parent : -1);
		append_item(names, layout->places[i].name);
	}
	json_object_set_new(nodes, "parent", finish_array(parents));
	json_object_set_new(nodes, "name", finish_array(names));
}

static void set_values(json_t *nodes, const Layout *layout, enum tally_side side,
		       enum tally_value value)
{
	g_autofree u128 *node_totals = profile_node_totals(layout->profile, side, value);
	g_autoptr(GString) selfs = g_string_new(NULL);
	g_autoptr(GString) totals = g_string_new(NULL);

	for (size_t i = 0; i < layout->n_places; i++) {
		uint32_t node = layout->places[i].node;

		append_item(selfs, profile_self(layout->profile, side, node, value));
		append_item(totals, node_totals[node]);
	}
	json_object_set_new(nodes, side == SIDE_BASE ? "base_self" : "self", finish_array(selfs));
	json_object_set_new(nodes, side == SIDE_BASE ? "base_total" : "total",
			    finish_array(totals));
}

void write_json(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(json_t) answer = tally_costs_summary_json(render->listed, SIDE_MAIN, render);
	json_t *names = json_array(), *kinds = json_array(), *nodes = json_object();
	g_auto(Layout) layout = layout_of(profile);

	json_object_set_new(
		answer, "tree_error",
		tally_json_sum(tally_profile_tree_error(render->listed, SIDE_MAIN, render->value)));
	if (render->to_ns) {
		json_object_set_new(answer, "from", tally_json_time(render->from_ns));
		json_object_set_new(answer, "to", tally_json_time(render->to_ns));
	}
	if (render->fields)
		json_object_update(answer, (json_t *)render->fields);
	if (render->audit && !json_object_get(answer, "audit"))
		json_object_set_new(answer, "audit", tally_audit_write_json(render->audit));
	json_object_set_new(answer, "functions", tally_costs_json(render->listed, render));

	for (size_t i = 0; i < layout.names->len; i++) {
		const struct tally_name *name = layout_name(&layout, i);

		json_array_append_new(names, json_string(name->text));
		json_array_append_new(kinds, json_string(tally_kind_text(name->kind)));
	}
	set_shape(nodes, &layout);
	set_values(nodes, &layout, SIDE_MAIN, render->value);
	if (profile->compared)
		set_values(nodes, &layout, SIDE_BASE, render->value);
	json_object_set_new(answer, "names", names);
	json_object_set_new(answer, "kinds", kinds);
	json_object_set_new(answer, "nodes", nodes);
	tally_json_dump(out, answer, false);
}
