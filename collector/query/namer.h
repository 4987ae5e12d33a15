/* Gives a store's functions their names in a profile, with symbols that came late. */
#pragma once

#include "collector/query/selection.h"
#include "tally/profile/profile.h"

typedef struct Namer Namer;

/* The profile must outlive it. */
Namer *namer_new(TallyProfile *profile);
void namer_free(Namer *namer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Namer, namer_free)

TallyProfile *namer_profile(const Namer *namer);

/* Asks for the late names of a tree's functions. It reads the store, so not from a callback. */
bool namer_learn(Namer *namer, const Selection *selection, const TallyTree *tree, GError **error);
/* Extends `names`, an array of uint32_t, to hold the name of each of the tree's functions. */
void namer_extend(Namer *namer, const TallyTree *tree, GArray *names);

/* Whether symbols that are uploaded later can say anything about the function. */
bool namer_can_ask(const struct tally_function *function);
