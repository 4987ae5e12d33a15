/* What the readers of other tools' formats share. */
#pragma once

#include "tally/profile/import.h"

#define IMPORT_USUAL_EVENT "cpu-clock"

/* A name that need not be terminated. It holds no NUL. */
struct frame_text {
	const char *text;
	size_t length;
};

struct imported_stack {
	struct frame_text frames[TALLY_MAX_STACK_DEPTH]; /* innermost first */
	size_t depth;
	const char *comm; /* or NULL */
	uint64_t samples, weight;
};

/* Puts a frame outside the others. */
bool import_push(struct imported_stack *stack, const char *text, size_t length, GError **error);
/* The import's event must be set by now. */
bool import_add(TallyImport *import, const struct imported_stack *stack, GError **error);

bool read_folded(TallyImport *import, const char *data, size_t size, GError **error);
bool read_pprof(TallyImport *import, const char *data, size_t size, GError **error);
