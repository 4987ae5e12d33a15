/* Profiles made from another: turned round, or narrowed to a function. */
#include "proto/profile/copy.h"

/* A stack's names, innermost first, and where the wanted function is among them. */
struct path {
	GArray *names;
	ptrdiff_t innermost, outermost; /* -1 if it is absent */
};

static void trace_path(const TallyProfile *profile, uint32_t node, uint32_t wanted,
		       struct path *path)
{
	g_array_set_size(path->names, 0);
	path->innermost = path->outermost = -1;
	for (; node; node = profile->trie.nodes[node].parent) {
		uint32_t name = profile->trie.nodes[node].function;

		if (wanted != TALLY_NO_NAME && profile_plain_name(profile, name) == wanted) {
			path->outermost = path->names->len;
			if (path->innermost < 0)
				path->innermost = path->outermost;
		}
		g_array_append_val(path->names, name);
	}
}

static uint32_t copy_path(Copy *copy, const struct path *path, enum tally_view view)
{
	const uint32_t *names = (const uint32_t *)path->names->data;
	ptrdiff_t depth = path->names->len;
	uint32_t node = 0;

	if (view == VIEW_CALLS || view == VIEW_CALLEES)
		for (ptrdiff_t i = view == VIEW_CALLS ? depth - 1 : path->innermost; i >= 0; i--)
			node = copy_child(copy, node, names[i]);
	else
		for (ptrdiff_t i = view == VIEW_INVERTED ? 0 : path->outermost; i < depth; i++)
			node = copy_child(copy, node, names[i]);
	return node;
}

TallyProfile *tally_profile_view(const TallyProfile *profile, enum tally_view view,
				 const char *function, size_t max_bytes, int64_t deadline_ns)
{
	uint32_t wanted = function ? tally_profile_find(profile, function) : TALLY_NO_NAME;
	bool narrow = function || view == VIEW_CALLERS || view == VIEW_CALLEES;
	g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint32_t));
	g_auto(Copy) copy = copy_begin(profile);
	struct path path = { .names = names };

	copy.to->callees_first = view == VIEW_INVERTED || view == VIEW_CALLERS;
	for (int side = 0; side < TALLY_SIDES; side++) {
		const GArray *leaves = profile->sides[side].leaves;

		for (size_t i = 0; i < leaves->len; i++) {
			const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

			if (deadline_ns && tally_monotonic_ns() > deadline_ns)
				return NULL;
			trace_path(profile, leaf->node, wanted, &path);
			if (narrow && path.innermost < 0)
				continue;
			copy_leaf(&copy, side, leaf, copy_path(&copy, &path, view));
			if (tally_profile_bytes(copy.to) > max_bytes)
				return NULL;
		}
	}
	return g_steal_pointer(&copy.to);
}
