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

/* What the sender of a pushed profile says of it. It is not gzipped, and may be empty. */
struct tally_import_push {
	const char *column; /* the one to read of a pprof file */
	/* What each of a profile's bare counts stands for, such as 10,000,000 nanoseconds. */
	const char *unit; /* or NULL */
	uint64_t scale;
	Tally__Aggregation aggregation;
	/* Of each sample that has none of the same name. Their names must be valid and distinct. */
	struct tally_label labels[TALLY_MAX_LABELS - 1];
	size_t n_labels;
	size_t *work_left; /* bytes of frames, which several profiles may share */
};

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
	const struct tally_import_push *push; /* or NULL */
};

/* What a pprof file says of itself. */
typedef struct {
	GStrv columns;			    /* their names */
	char *period_type;		    /* "" if it has no period */
	int64_t start_unix_ns, duration_ns; /* 0 where unknown */
} TallyPprofHeader;

/* The file must not be gzipped. */
bool tally_pprof_read_header(TallyPprofHeader *header, GBytes *file, GError **error);
void tally_pprof_header_clear(TallyPprofHeader *header);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TallyPprofHeader, tally_pprof_header_clear)

/* Whether a column of this name counts samples; has CPU time; holds snapshots. */
bool tally_column_is_of_samples(const char *name);
bool tally_column_is_of_cpu(const char *name);
bool tally_column_is_level(const char *name);

/* A label's name as a selector can spell it: "k8s.pod" becomes "k8s_pod". */
char *tally_import_label_name(const char *name);

TallyImport *tally_import_parse(const struct tally_import_options *options, GBytes *file,
				GError **error);
void tally_import_free(TallyImport *import);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyImport, tally_import_free)
