#include "tally/profile/flamebearer.h"

#include "proto/profile/layout.h"

/* One side's boxes. */
typedef struct {
	u128 *totals;	      /* by node */
	int64_t *next_starts; /* by place: where its next child starts */
	int64_t *level_ends;  /* by depth: where its last box ends */
} Boxes;

static void boxes_clear(Boxes *boxes)
{
	g_free(boxes->totals);
	g_free(boxes->next_starts);
	g_free(boxes->level_ends);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Boxes, boxes_clear)

static Boxes boxes_of(const Layout *layout, enum tally_side side)
{
	return (Boxes){ profile_node_totals(layout->profile, side, VALUE_WEIGHT),
			g_new0(int64_t, layout->n_places), g_new0(int64_t, layout->n_places) };
}

static void add_box(TallyFlamebearer *graph, const Layout *layout, size_t index,
		    enum tally_side side, const Boxes *boxes)
{
	const struct place *place = &layout->places[index];
	int64_t total = (int64_t)boxes->totals[place->node];
	int64_t self = (int64_t)profile_self(layout->profile, side, place->node, VALUE_WEIGHT);
	int64_t start = boxes->next_starts[place->parent];
	const int64_t values[] = { start - boxes->level_ends[place->depth], total, self };

	g_array_append_vals(graph->levels->pdata[place->depth], values, G_N_ELEMENTS(values));
	boxes->next_starts[place->parent] = boxes->level_ends[place->depth] = start + total;
	boxes->next_starts[index] = start + self;
	graph->max_self = MAX(graph->max_self, self);
}

static void add_levels(TallyFlamebearer *graph, const Layout *layout, bool is_diff)
{
	g_auto(Boxes) own = boxes_of(layout, SIDE_MAIN);
	g_auto(Boxes) base = boxes_of(layout, SIDE_BASE);

	for (size_t i = 0; i < layout->n_places; i++) {
		const struct place *place = &layout->places[i];
		int64_t name = place->name;

		/* Readers find a box's parent by position, and one with no width has two. */
		if (i && !own.totals[place->node] && !base.totals[place->node])
			continue;
		if (place->depth == graph->levels->len)
			g_ptr_array_add(graph->levels, g_array_new(false, false, sizeof(int64_t)));
		if (is_diff)
			add_box(graph, layout, i, SIDE_BASE, &base);
		add_box(graph, layout, i, SIDE_MAIN, &own);
		g_array_append_val(graph->levels->pdata[place->depth], name);
	}
}

/* Grafana knows the root and the pruned branches by these names. */
static void add_names(TallyFlamebearer *graph, const Layout *layout)
{
	g_ptr_array_add(graph->names, g_strdup("total"));
	for (uint32_t i = 1; i < layout->names->len; i++) {
		const char *text = layout_name(layout, i)->text;

		g_ptr_array_add(graph->names,
				g_strdup(g_str_equal(text, TALLY_OTHER) ? "other" : text));
	}
}

bool tally_flamebearer_init(TallyFlamebearer *graph, const TallyProfile *profile, size_t max_nodes,
			    GError **error)
{
	g_autoptr(TallyProfile) pruned = NULL;
	u128 sum = 0;

	*graph =
		(TallyFlamebearer){ g_ptr_array_new_with_free_func(g_free),
				    g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref) };
	for (int side = 0; side < TALLY_SIDES; side++) {
		sum += tally_profile_total(profile, side, VALUE_WEIGHT);
		graph->totals[side] = (int64_t)tally_profile_total(profile, side, VALUE_WEIGHT);
	}
	if (sum > INT64_MAX)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the total is %s, which is more than this format can hold\n"
				  "  narrow the range or the selector",
				  tally_digits_grouped(sum).text);
	if (profile->trie.n_nodes > max_nodes)
		pruned = profile_prune_to_draw(profile, VALUE_WEIGHT, max_nodes);

	g_auto(Layout) layout = layout_of(pruned ?: profile);

	add_names(graph, &layout);
	add_levels(graph, &layout, profile->compared);
	return true;
}

void tally_flamebearer_clear(TallyFlamebearer *graph)
{
	g_clear_pointer(&graph->names, g_ptr_array_unref);
	g_clear_pointer(&graph->levels, g_ptr_array_unref);
}
