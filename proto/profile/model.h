/* A profile's insides, for its views and its formats. */
#pragma once

#include "proto/profile/trie.h"
#include "tally/profile/frames.h"
#include "tally/profile/lens.h"
#include "tally/profile/walk.h"

#define NAME_ROOT "all"

/* Most nodes have no samples of their own, so those that do are kept apart. */
struct leaf {
	u128 value[TALLY_VALUES];
	uint32_t node;
};

struct side {
	GArray *leaves;
	GArray *leaf_of_node; /* a leaf's index plus one, or 0. May be shorter than the tree */
	u128 total[TALLY_VALUES];
	/* See prune.h. */
	GArray *corrections[TALLY_VALUES]; /* struct tally_cost. May be shorter than the names */
	u128 tree_error[TALLY_VALUES];
};

/* The sampling behind a side, before any filter. */
struct sampling {
	u128 kept, kept_weight;
	u128 estimated_weight;	   /* the part of that which comes from scaling up */
	u128 losses[TALLY_VALUES]; /* of its sources, whether or not they are drawn */
	double weight_squares;
	uint64_t least_weight, most_weight; /* of one sample; 0 where unknown */
	bool unknown;			    /* as in an import */
};

struct TallyProfile {
	struct trie trie; /* keys are names; name 0 is the root's */
	GArray *names;
	GHashTable *functions, *processes; /* text to name */
	GStringChunk *text;
	size_t text_bytes;
	GString *shown, *printable; /* scratch */
	struct side sides[TALLY_SIDES];
	struct sampling sampling[TALLY_SIDES];
	bool compared;	       /* it has a base, even an empty one */
	const TallyLens *lens; /* NULL unless it changes something */
	GArray *sights;	       /* how the lens sees each name; see sight.c */
};

static inline const struct tally_name *profile_name_at(const TallyProfile *profile, uint32_t name)
{
	return &g_array_index(profile->names, struct tally_name, name);
}

static inline struct tally_cost profile_correction(const TallyProfile *profile,
						   enum tally_side side, enum tally_value value,
						   uint32_t name)
{
	const GArray *corrections = profile->sides[side].corrections[value];

	return name < corrections->len ? g_array_index(corrections, struct tally_cost, name)
				       : (struct tally_cost){ 0 };
}

/* The node's own samples or weight. */
u128 profile_self(const TallyProfile *profile, enum tally_side side, uint32_t node,
		  enum tally_value value);
/* What the frame of a loss holds. */
u128 profile_loss(const TallyProfile *profile, enum tally_side side, enum tally_loss loss,
		  enum tally_value value);
/* Each node's self plus its children. The caller frees it. */
u128 *profile_node_totals(const TallyProfile *profile, enum tally_side side,
			  enum tally_value value);
/* Each node's count of nodes, itself included. The caller frees it. */
uint32_t *profile_node_sizes(const TallyProfile *profile);
/* For each node, whether no ancestor has its name. The caller frees it. */
bool *profile_outermost_nodes(const TallyProfile *profile);
/* tally_profile_costs(), for a caller that has the nodes' totals and the array above. */
struct tally_cost *profile_costs_from(const TallyProfile *profile, enum tally_side side,
				      enum tally_value value, const u128 *totals,
				      const bool *outermost);

/* The name of the function's file, under a lens that groups by file. */
uint32_t profile_name_file(TallyProfile *profile, const struct tally_function *function,
			   enum tally_kind kind);
/* Both arrays are by node. `dropped` is for the stacks that end there, and may be NULL. */
void profile_rebuild(TallyProfile *profile, const struct tally_shown_node *shown,
		     const bool *dropped);

/* The `max_nodes` heaviest nodes at most, each with an "[other]" child for what it lost. */
TallyProfile *profile_prune_to_draw(const TallyProfile *profile, enum tally_value value,
				    size_t max_nodes);
