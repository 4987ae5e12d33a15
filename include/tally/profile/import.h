/*
 * Reads another tool's profile into batches, as given: nothing is added to its stacks, and its
 * ledger is marked unknown. A file is taken whole or refused.
 */
#pragma once

#include "tally/wire/builder.h"

#define TALLY_MAX_IMPORT_BYTES (128 * MIB) /* decompressed */

typedef struct TallyImport {
	/* Each has one reading. There are several if one batch would pass a limit or 64 bits. */
	GPtrArray *builders;
	char *event;
	int64_t duration_ns; /* 0 where unknown */
} TallyImport;

/*
 * `format` is "folded" or "pprof", and either may be gzipped. `event` names what is stored, and
 * picks pprof's column if one has that name. It may be NULL.
 */
TallyImport *tally_import_read(const char *format, GBytes *file, const char *event, GError **error);
void tally_import_free(TallyImport *import);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyImport, tally_import_free)
