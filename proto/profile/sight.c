/*
 * A profile as seen through a lens. A file's frames may differ in their marks, which come from
 * their functions too. So until the lens is applied, a file has a variant of its name for each
 * marking.
 */
#include "proto/profile/model.h"

struct sight {
	struct tally_seen_name seen;
	uint32_t variants[TALLY_MARKINGS]; /* 0 for none yet */
};

void tally_profile_set_lens(TallyProfile *profile, const TallyLens *lens)
{
	if (!tally_lens_groups_files(lens) && !tally_lens_has_patterns(lens))
		return;
	profile->lens = lens;
	profile->sights = g_array_new(false, true, sizeof(struct sight));
	/* The root is no frame, so it has no marks. */
	g_array_set_size(profile->sights, 1);
}

const TallyLens *tally_profile_lens(const TallyProfile *profile)
{
	return profile->lens;
}

static struct sight *sight_of(TallyProfile *profile, uint32_t name)
{
	while (profile->sights->len <= name) {
		uint32_t next = profile->sights->len;
		const char *text = profile_plain_name(profile, next)
					   ? profile_name_at(profile, next)->text
					   : NULL;
		struct sight sight = { { next, tally_lens_mark(profile->lens, text) } };

		g_array_append_val(profile->sights, sight);
	}
	return &g_array_index(profile->sights, struct sight, name);
}

struct tally_seen_name tally_profile_see_name(TallyProfile *profile, uint32_t name)
{
	return profile->lens ? sight_of(profile, name)->seen : (struct tally_seen_name){ name };
}

uint32_t profile_name_file(TallyProfile *profile, const struct tally_function *function,
			   enum tally_kind kind)
{
	const char *text = tally_function_file(function);
	uint32_t file = tally_profile_name(profile, text,
					   g_str_equal(text, TALLY_NO_FILE) ? KIND_MARKER : kind);
	unsigned marks = tally_lens_mark_function(profile->lens, function);

	if (marks == sight_of(profile, file)->seen.marks)
		return file;
	if (!sight_of(profile, file)->variants[marks]) {
		struct tally_name copy = *profile_name_at(profile, file);
		uint32_t variant = profile->names->len;

		g_array_append_val(profile->names, copy);
		sight_of(profile, variant)->seen = (struct tally_seen_name){ file, marks };
		sight_of(profile, file)->variants[marks] = variant;
	}
	return sight_of(profile, file)->variants[marks];
}

void tally_profile_apply_lens(TallyProfile *profile)
{
	if (!profile->lens)
		return;

	size_t n_nodes = profile->trie.n_nodes;
	struct tally_tree_node *nodes = profile->trie.nodes;
	g_autofree struct tally_shown_node *shown = g_new0(struct tally_shown_node, n_nodes);
	g_autofree uint8_t *marks = g_new0(uint8_t, n_nodes);
	g_autofree bool *dropped = g_new0(bool, n_nodes);

	for (uint32_t node = 1; node < n_nodes; node++) {
		uint32_t parent = nodes[node].parent;
		struct tally_seen_name seen = tally_profile_see_name(profile, nodes[node].function);
		bool joins = tally_lens_groups_files(profile->lens) &&
			     seen.name == nodes[parent].function;

		nodes[node].function = seen.name;
		marks[node] = marks[parent] | seen.marks;
		dropped[node] = !tally_lens_keeps(profile->lens, marks[node]);
		shown[node] = joins ? shown[parent]
				    : (struct tally_shown_node){ node, shown[parent].node };
	}
	profile_rebuild(profile, shown, dropped);
}
