/* A profile's nodes in the one order that every format writes: depth first, children by name. */
#pragma once

#include "proto/profile/model.h"

struct place {
	uint32_t node;
	uint32_t parent; /* its parent's place */
	uint32_t depth;	 /* 0 for the root */
	uint32_t name;	 /* in the layout's names */
};

typedef struct Layout {
	const TallyProfile *profile;
	struct place *places;
	size_t n_places;
	GArray *names; /* struct tally_name: those in use, in order of first use */
} Layout;

Layout layout_of(const TallyProfile *profile);
void layout_clear(Layout *layout);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Layout, layout_clear)

static inline const struct tally_name *layout_name(const Layout *layout, uint32_t name)
{
	return &g_array_index(layout->names, struct tally_name, name);
}
