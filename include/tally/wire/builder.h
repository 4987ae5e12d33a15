/*
 * Merges samples into one batch. Its tables grow by doubling, so nothing is allocated for a
 * sample that brings nothing new. One thread at a time.
 */
#pragma once

#include "tally/wire/batch.h"

#define TALLY_NO_LOCATION UINT32_MAX
#define TALLY_NO_LABEL_SET UINT32_MAX

typedef struct TallyBuilder TallyBuilder;

TallyBuilder *tally_builder_new(void);
void tally_builder_free(TallyBuilder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyBuilder, tally_builder_free)

/*
 * Appends a reading, whose facts, unit and aggregation the caller fills in. Its index is the order
 * of these calls.
 */
Tally__Reading *tally_builder_add_reading(TallyBuilder *builder, const char *event);
Tally__Reading *tally_builder_reading(TallyBuilder *builder, unsigned index);

/*
 * A caller that can give each distinct frame a 64-bit key asks here first, and so looks a name up
 * once a window. TALLY_NO_LOCATION if no location was added under `key`.
 */
uint32_t tally_builder_find_location(const TallyBuilder *builder, uint64_t key);
/* Makes that quicker, if it is called a little earlier. */
void tally_builder_expect_location(const TallyBuilder *builder, uint64_t key);
/* Copies the text, cut to the wire's limits. `address` is at or past the start. Key 0 is none. */
uint32_t tally_builder_add_location(TallyBuilder *builder, uint64_t key,
				    const struct tally_function *function, uint64_t address);
/* The same, where the line is known or the frame was inlined into its caller. */
uint32_t tally_builder_add_line(TallyBuilder *builder, uint64_t key,
				const struct tally_function *function, uint64_t address,
				uint32_t line, bool inlined);
/* The node of a frame that `caller` called. Node 0 is the empty stack. */
uint32_t tally_builder_add_frame(TallyBuilder *builder, uint32_t caller, uint32_t location);
/* The node of a stack, innermost frame first, of at most TALLY_MAX_STACK_DEPTH. */
uint32_t tally_builder_add_stack(TallyBuilder *builder, const uint32_t *locations, size_t depth);
/*
 * The node of a stack that another, unfinished builder has. `copies` remembers what was copied
 * between the two: an array of uint32_t that clears new elements, and is empty at first.
 */
uint32_t tally_builder_copy_stack(TallyBuilder *builder, const TallyBuilder *from, uint32_t node,
				  GArray *copies);

/*
 * Names the labels that samples and counts will have: at most TALLY_MAX_LABELS, NULL-terminated,
 * without "cpu". Call it once, before the first label set, and even if there will be none.
 */
void tally_builder_declare_labels(TallyBuilder *builder, const char *const *names);
/* Interns a copy of one value for each declared name, in that order. NULL and "" mean none. */
uint32_t tally_builder_add_label_set(TallyBuilder *builder, const char *const *values);
/* The label set with these values, or TALLY_NO_LABEL_SET if it has not been added. */
uint32_t tally_builder_find_label_set(const TallyBuilder *builder, const char *const *values);
/* Adds what one label set counted. The reading's own totals are the caller's to set. */
void tally_builder_add_count(TallyBuilder *builder, unsigned reading,
			     const struct tally_count *count);

/*
 * Also keeps the reading's kept, kept_weight, period_min, period_max, weight_squares,
 * unnamed_weight and endings. False, with nothing changed, if a total would pass 64 bits.
 */
bool tally_builder_add_sample(TallyBuilder *builder, unsigned reading,
			      const struct tally_sample *sample);
/* Says that so much of the weight just added for a label set came from scaling it up. */
void tally_builder_add_estimated(TallyBuilder *builder, unsigned reading, uint32_t label_set,
				 uint64_t weight);
/* Says that so many samples just added for a label set lack their runtime's frames. */
void tally_builder_add_runtime_gap(TallyBuilder *builder, unsigned reading, uint32_t label_set,
				   Tally__RuntimeGap cause, uint64_t count);

/* About how much memory it holds, which is more than the batch will take. The caller limits it. */
size_t tally_builder_bytes(const TallyBuilder *builder);

/*
 * Lays the tables out for the wire, after which nothing can be added. The message lives as long as
 * the builder. The caller sets its identity and times, with memory that stays the caller's.
 */
Tally__Batch *tally_builder_finish(TallyBuilder *builder);
