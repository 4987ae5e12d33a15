/* Erases the data that an admin selects, and no more. Any thread. */
#pragma once

#include "collector/store/tombstone.h"

struct deletion_request {
	const TallySelector *match;  /* NULL for all */
	const char *const *captures; /* NULL-terminated; NULL for all */
	int64_t from_ns, to_ns; /* windows that start in [from, to); `to_ns` may be FOR_EVER_NS */
	bool dry_run;
	int64_t deadline_ns; /* monotonic, or 0. Past it, maintenance finishes the work */
};

typedef struct deletion_report {
	char id[TOMBSTONE_KEY_BYTES]; /* empty for a dry run, and if nothing was selected */
	bool erased;		      /* no answer has the data any more */
	int64_t first_ns, last_ns;    /* the start and the end of the selected data; else 0 */
	size_t n_sources;
	u128 windows, samples;
	GHashTable *hosts, *captures; /* sets of names */
} DeletionReport;

/*
 * Once this has returned true, the deletion is durable. It fails with INVALID, and erases nothing,
 * where the request might select more than was meant.
 */
bool deletion_run(Store *store, const struct deletion_request *request, DeletionReport *report,
		  GError **error);
void deletion_report_clear(DeletionReport *report);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DeletionReport, deletion_report_clear)
