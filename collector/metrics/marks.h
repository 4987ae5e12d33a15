/*
 * What a rule's patterns find in the stacks of a batch. Every host sends the same functions again
 * and again, so what was found in each is remembered. Any thread.
 */
#pragma once

#include "collector/symbols/symbols.h"
#include "tally/profile/lens.h"

/* A batch's functions, named as a query would name them now. */
typedef struct NamedBatch {
	const TallyBatch *batch;
	struct tally_function *functions;
	uint64_t *hashes;	/* of what each is shown as */
	SymbolAnswers *answers; /* NULL if the symbols could not be read in time */
} NamedBatch;

NamedBatch named_batch_new(const TallyBatch *batch, Symbols *symbols);
void named_batch_clear(NamedBatch *named);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(NamedBatch, named_batch_clear)

typedef struct Marks Marks;

/* The lens must outlive it. */
Marks *marks_new(const TallyLens *lens);
void marks_free(Marks *marks);

/* The marks of the stack that ends at each of the batch's nodes. The caller frees it. */
uint8_t *marks_of_nodes(Marks *marks, const NamedBatch *named);
