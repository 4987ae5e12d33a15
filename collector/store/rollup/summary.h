/* What a rollup holds: a pruned profile with exact function costs, and its stored form. */
#pragma once

#include "collector/store/labels.h"
#include "collector/symbols/symbols.h"
#include "tally/audit/unnamed.h"
#include "tally/base/cursor.h"
#include "tally/profile/prune.h"

typedef struct {
	TallyProfile *profile;
	GHashTable *unnamed; /* a set of struct tally_unnamed, summed by file, for the audit */
} Summary;

Summary *summary_new(void);
void summary_free(Summary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Summary, summary_free)

void summary_add_unnamed(Summary *summary, const struct tally_unnamed *unnamed);
/* An array of struct tally_unnamed that borrows its text from the summary. */
GArray *summary_list_unnamed(const Summary *summary);

/* Prunes it to `max_nodes`, and compresses it at that level of zstd. */
GBytes *summary_pack(const Summary *summary, size_t max_nodes, int level);
/* After a failure, the summary holds some part of it. */
bool summary_add_packed(Summary *summary, struct cursor packed, GError **error);

/* Adds up any number of summaries in bounded memory, in one sum or in one for each service. */
typedef struct {
	bool by_service;  /* turns false if they cannot all be kept apart */
	size_t max_nodes; /* to which a sum is pruned whenever it has several times as many */
	GHashTable *sums; /* a service's name, or else "", to its Summary */
	/* For each file with nameless functions, the struct symbol_version that named them. */
	GHashTable *symbols;
} SummarySet;

SummarySet *summary_set_new(bool by_service, size_t max_nodes);
void summary_set_free(SummarySet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SummarySet, summary_set_free)

/* The sum to add a service to, or with NULL several. Call summary_set_trim() after adding. */
Summary *summary_set_sum(SummarySet *set, const char *service);
void summary_set_trim(const SummarySet *set, Summary *sum);
void summary_set_add(SummarySet *set, const char *service, const Summary *summary);
/* A file's first version stays, so a set that was named by two of them is never current. */
void summary_set_note_symbols(SummarySet *set, const struct symbol_version *symbols);
/* Makes it one sum for all services, which it still owns. */
Summary *summary_set_whole(SummarySet *set);
u128 summary_set_total(const SummarySet *set, enum tally_value value);
size_t summary_set_bytes(const SummarySet *set);
