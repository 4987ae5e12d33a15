/* The weight of samples with no function name, summed by event and file. */
#pragma once

#include "tally/audit/unnamed.h"

typedef struct Unnamed Unnamed;

Unnamed *unnamed_new(void);
void unnamed_free(Unnamed *unnamed);

/* The batch must come from a builder, or have been decoded without an error. */
void unnamed_add_batch(Unnamed *unnamed, const Tally__Batch *batch);

/* The event's files that still lack names, as an array of struct tally_unnamed, heaviest first. */
GArray *unnamed_files(const Unnamed *unnamed, const char *event);
/* The event's weight in functions that have been named since. */
u128 unnamed_named_since(const Unnamed *unnamed, const char *event);
