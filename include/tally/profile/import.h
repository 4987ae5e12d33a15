/*
 * Reads another tool's profile into batches, as given: nothing is added to its stacks, and its
 * ledger is marked unknown. A file is taken whole or refused.
 */
#pragma once

#include "tally/wire/builder.h"

#define TALLY_MAX_IMPORT_BYTES (128 * MIB) /* decompressed */

typedef struct TallyImport {
	char *event;
	char *unit; /* times are in nanoseconds and sizes in bytes, whatever the file had */
	Tally__Aggregation aggregation;
	int64_t duration_ns; /* 0 where unknown */
} TallyImport;

struct tally_import_options {
	/* "folded", "pprof" or "perf-script"; or NULL to go by its content. It may be gzipped. */
	const char *format;
	const char *event; /* names what is stored, and picks among the file's events; or NULL */
	/* The names of its own labels, which win over its samples'. NULL-terminated, or NULL. */
	const char *const *own_labels;
	/*
	 * Borrows each batch as it fills, to finish it and mark its message as imported. Each has
	 * one reading. There are several if one would pass a limit or 64 bits. The file may yet be
	 * refused after some were taken.
	 */
	bool (*take_batch)(void *context, const TallyImport *import, TallyBuilder *builder,
			   bool last, GError **error);
	void *context;
};

TallyImport *tally_import_parse(const struct tally_import_options *options, GBytes *file,
				GError **error);
void tally_import_free(TallyImport *import);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyImport, tally_import_free)
