/* A profile's insides, for its views and its formats. */
#pragma once

#include "proto/profile/trie.h"
#include "tally/base/intern.h"
#include "tally/profile/frames.h"
#include "tally/profile/lens.h"
#include "tally/profile/walk.h"

#define NAME_ROOT "all"

/*
 * Most nodes have no samples of their own, so those that do are kept apart. A node has one leaf for
 * each set of labels.
 */
struct leaf {
	u128 value[TALLY_VALUES];
	uint32_t node, labels;
	uint32_t next; /* the index of the node's next leaf plus one, or 0 */
};

/* One place in a function. Its text is the profile's own, printable, and "" where there is none. */
struct site {
	const char *symbol, *source_file;
	const char *file, *build_id;
	uint64_t start, size, offset; /* of the file's mapping */
	uint64_t address;
	uint32_t plain; /* the function's name */
	uint32_t start_line, line;
	uint8_t kind;	    /* an enum tally_kind */
	bool takes_symbols; /* debug info can give it lines */
	bool inlined;
	bool from_debug_info; /* it is inlined, and a profile of functions has no frame for it */
	uint32_t name;	      /* the one that stands for it; no part of the key */
};

struct side {
	GArray *leaves;
	GArray *leaf_of_node; /* its first leaf's index plus one, or 0. May be shorter than the tree
			       */
	struct tally_intern further_leaves; /* by node and labels */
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
	bool located;
	bool callees_first;		/* its stacks are turned round */
	GHashTable *known_text;		/* of sites and labels */
	struct tally_intern sites;	/* struct site */
	struct tally_intern label_sets; /* their texts */
};

static inline const struct tally_name *profile_name_at(const TallyProfile *profile, uint32_t name)
{
	return &g_array_index(profile->names, struct tally_name, name);
}

/* NULL for a name that is only a name. */
static inline const struct site *profile_site(const TallyProfile *profile,
					      const struct tally_name *name)
{
	return name->site ? tally_intern_row(&profile->sites, name->site - 1) : NULL;
}

/* The name that a profile of functions has for the frame, or 0 if it has no such frame. */
static inline uint32_t profile_plain_name(const TallyProfile *profile, uint32_t name)
{
	const struct site *site = profile_site(profile, profile_name_at(profile, name));

	return !site ? name : site->from_debug_info ? 0 : site->plain;
}

/* The name that stands for a site, which it copies. `site->plain` is one of this profile's. */
uint32_t profile_name_site(TallyProfile *profile, const struct site *site);
/* By what they say, so that no order depends on that of their adding. Either may be NULL. */
int site_compare(const struct site *a, const struct site *b);
/* The profile's one copy of that text. */
const char *profile_intern(TallyProfile *profile, const char *text);
const char *profile_labels_text(const TallyProfile *profile, uint32_t labels);
enum tally_kind profile_function_kind(const struct tally_function *function);

/* The first leaf of a node, and the one after `leaf`; or NULL. */
const struct leaf *profile_first_leaf(const TallyProfile *profile, enum tally_side side,
				      uint32_t node);

static inline const struct leaf *profile_next_leaf(const TallyProfile *profile,
						   enum tally_side side, const struct leaf *leaf)
{
	return leaf->next ? &g_array_index(profile->sides[side].leaves, struct leaf, leaf->next - 1)
			  : NULL;
}

/* Leaves a side with no samples, and gives the caller the leaves that it had. */
GArray *profile_take_leaves(TallyProfile *profile, enum tally_side side);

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
