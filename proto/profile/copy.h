/* Copies stacks into another profile, and each name once. */
#pragma once

#include "proto/profile/model.h"
#include "tally/profile/labels.h"

typedef struct {
	const TallyProfile *from;
	TallyProfile *to;
	uint32_t *names; /* 0 for not yet copied */
} Copy;

/* Into a new profile, which the caller steals from `to`. */
static inline Copy copy_begin(const TallyProfile *from)
{
	Copy copy = { from, tally_profile_new(), g_new0(uint32_t, from->names->len) };

	memcpy(copy.to->sampling, from->sampling, sizeof(from->sampling));
	copy.to->compared = from->compared;
	copy.to->located = from->located;
	copy.to->callees_first = from->callees_first;
	return copy;
}

static inline void copy_clear(Copy *copy)
{
	g_clear_pointer(&copy->to, tally_profile_free);
	g_free(copy->names);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Copy, copy_clear)

static inline uint32_t copy_name(Copy *copy, uint32_t name)
{
	if (!copy->names[name]) {
		const struct tally_name *known = profile_name_at(copy->from, name);
		const struct site *site = profile_site(copy->from, known);

		copy->names[name] = tally_profile_name(copy->to, known->text, known->kind);
		if (site) {
			struct site own = *site;

			own.plain = copy->names[name];
			copy->names[name] = profile_name_site(copy->to, &own);
		}
	}
	return copy->names[name];
}

static inline uint32_t copy_child(Copy *copy, uint32_t parent, uint32_t name)
{
	return tally_profile_child(copy->to, parent, copy_name(copy, name));
}

static inline void copy_leaf(Copy *copy, enum tally_side side, const struct leaf *leaf,
			     uint32_t node)
{
	uint32_t labels =
		leaf->labels ? tally_profile_labels(copy->to,
						    profile_labels_text(copy->from, leaf->labels))
			     : 0;

	tally_profile_add_labelled(copy->to, side, node, labels, leaf->value[VALUE_SAMPLES],
				   leaf->value[VALUE_WEIGHT]);
}
