#include "tally/profile/frames.h"

#include "proto/profile/model.h"

static const char *const texts[] = {
	[FRAMES_ALL] = "all",
	[FRAMES_LANGUAGE] = "language",
	[FRAMES_NATIVE] = "native",
};

bool tally_frames_parse(const char *text, enum tally_frames *frames, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		if (g_str_equal(text ?: texts[FRAMES_ALL], texts[i])) {
			*frames = i;
			return true;
		}
	}
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "'%s' is no choice of frames\n  use all, language or native", text);
}

const char *tally_frames_text(enum tally_frames frames)
{
	return texts[frames];
}

static bool is_language(const struct tally_name *name)
{
	return name->kind >= KIND_PYTHON && name->kind <= KIND_JS;
}

static bool is_stem(const struct tally_name *name)
{
	return name->kind == KIND_PROCESS ||
	       (name->kind == KIND_MARKER &&
		g_str_equal(name->text, tally_ending_marker(TALLY_ENDING(DEPTH))));
}

struct tally_shown_node tally_frames_show_node(enum tally_frames frames, uint32_t node,
					       const struct tally_name *name,
					       struct tally_shown_node parent)
{
	if (frames == FRAMES_ALL || !is_language(name))
		return (struct tally_shown_node){ node, parent.node,
						  is_stem(name) ? node : parent.anchor };
	return frames == FRAMES_NATIVE ? parent
				       : (struct tally_shown_node){ node, parent.anchor, node };
}

bool tally_profile_has_language(const TallyProfile *profile)
{
	for (uint32_t name = 0; name < profile->names->len; name++)
		if (is_language(profile_name_at(profile, name)))
			return true;
	return false;
}

void tally_profile_show_frames(TallyProfile *profile, enum tally_frames frames)
{
	if (frames == FRAMES_ALL || !tally_profile_has_language(profile))
		return;
	size_t n_nodes = profile->trie.n_nodes;
	g_autofree struct tally_shown_node *shown = g_new0(struct tally_shown_node, n_nodes);

	for (uint32_t node = 1; node < n_nodes; node++) {
		const struct tally_tree_node *old = &profile->trie.nodes[node];

		shown[node] = tally_frames_show_node(
			frames, node, profile_name_at(profile, old->function), shown[old->parent]);
	}
	profile_rebuild(profile, shown, NULL);
}
