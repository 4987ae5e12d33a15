/* A series is the samples of one event that have one label set. */
#pragma once

#include "tally/base/cursor.h"
#include "tally/wire/batch.h"

struct series {
	const char *event; /* "" in one that stands for its label set alone */
	struct tally_label_set labels;
};

/* A stored format. */
void series_pack(const struct series *series, GString *out);
/* The result borrows its text from the cursor, and keeps its labels in `labels`. */
struct series series_unpack(struct cursor *cursor,
			    struct tally_label labels[static TALLY_MAX_LABELS]);
