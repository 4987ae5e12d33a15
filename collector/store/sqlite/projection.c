#include "collector/store/sqlite/projection.h"

Projection *projection_new(const Dictionary *dictionary, TallyTree *tree, bool shared)
{
	Projection *projection = g_new(Projection, 1);

	*projection = (Projection){ dictionary, tree, shared };
	projection_extend(projection, EXTENT_EMPTY);
	projection->nodes[0] = 1;
	return projection;
}

void projection_free(Projection *projection)
{
	g_free(projection->nodes);
	g_free(projection->functions);
	g_free(projection);
}

static void widen(uint32_t **array, uint32_t *length, uint32_t needed)
{
	uint32_t *wider;

	if (needed <= *length)
		return;
	needed += *length / 4;
	wider = g_new0(uint32_t, needed);
	if (*length)
		memcpy(wider, *array, *length * sizeof(*wider));
	g_free(*array);
	*array = wider;
	*length = needed;
}

void projection_extend(Projection *projection, struct extent extent)
{
	widen(&projection->nodes, &projection->room.nodes, extent.nodes);
	widen(&projection->functions, &projection->room.functions, extent.functions);
	projection->extent = extent;
}

static uint32_t projection_function(Projection *projection, uint32_t function)
{
	uint32_t *known = &projection->functions[function];

	if (!*known)
		*known = 1 + tally_tree_add_function(projection->tree,
						     &projection->dictionary->functions[function]);
	return *known - 1;
}

uint32_t projection_node(Projection *projection, uint32_t node)
{
	if (!projection->nodes[node]) {
		struct tally_tree_node stack = projection->dictionary->nodes[node];
		uint32_t parent = projection_node(projection, stack.parent);
		uint32_t function = projection_function(projection, stack.function);

		projection->nodes[node] =
			1 + (projection->shared ? tally_tree_add_node : tally_tree_append_node)(
				    projection->tree, parent, function);
	}
	return projection->nodes[node] - 1;
}
