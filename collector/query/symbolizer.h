/* Names the store's functions in a profile, using symbols that were uploaded after the samples. */
#pragma once

#include "collector/query/selection.h"
#include "tally/profile/profile.h"

typedef struct Symbolizer Symbolizer;

/* The profile must outlive it. */
Symbolizer *symbolizer_new(TallyProfile *profile);
void symbolizer_free(Symbolizer *symbolizer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Symbolizer, symbolizer_free)

TallyProfile *symbolizer_profile(const Symbolizer *symbolizer);

/* Looks up the tree's nameless functions. It reads the store, so no store callback may call it. */
bool symbolizer_fetch_symbols(Symbolizer *symbolizer, const Selection *selection,
			      const TallyTree *tree, GError **error);
/* The raw name that was found for a function that had none, or NULL. */
const char *symbolizer_found(Symbolizer *symbolizer, const struct tally_function *function);
/* Whether its name is not from its host: it was found here, or by the maker of the open export. */
bool symbolizer_named_since(Symbolizer *symbolizer, const Selection *selection,
			    const struct tally_function *function);
/* What stands for a function in a hash table of direct keys. Exports store it. */
void *symbolizer_key(const struct tally_function *function);
/* Extends `names`, an array of uint32_t, to hold the name of each of the tree's functions. */
bool symbolizer_name_functions(Symbolizer *symbolizer, const Selection *selection,
			       const TallyTree *tree, GArray *names, GError **error);
