/* The part of one batch that a selector accepts, for those who have no store to ask. */
#pragma once

#include "tally/base/selector.h"
#include "tally/wire/facts.h"

typedef struct {
	const TallyBatch *batch;
	const TallySelector *selector;
	bool narrowed;	 /* whether any term is about its samples */
	bool has_losses; /* which have no sample labels, so the selector must accept that */
	bool label_sets[];
} TallySelection;

/* Borrows both. NULL if the batch's own labels are not accepted. Free it with g_free(). */
TallySelection *tally_selection_new(const TallyBatch *batch, const TallySelector *selector);
bool tally_selection_has(const TallySelection *selection, const struct tally_sample *sample);
/* The facts of the selected label sets, or of the whole reading if that is not narrowed. */
void tally_selection_facts(const TallySelection *selection, size_t reading,
			   struct tally_facts *facts);

/* From the names of the batch's own labels, the built-in ones too, to their values. */
GHashTable *tally_batch_source_labels(const TallyBatch *batch);
