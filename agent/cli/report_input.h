/* The file that `report` reads: its selected batches, its events, and an audit of each run. */
#pragma once

#include "agent/cli/handover.h"
#include "agent/cli/local_lines.h"
#include "tally/audit/audit.h"
#include "tally/base/selector.h"

typedef struct {
	/* The caller sets these, and they are freed with the rest. */
	TallySelector *match; /* or NULL */
	Handover *handover;   /* gets every batch, selected or not */
	LocalLines *lines;    /* learns the addresses of the selected ones; or NULL */

	const char *path;
	GPtrArray *batches; /* packed; the profile's event is known only after the last */
	GPtrArray *audits;  /* of each run, in order */
	TallyAudit *whole;
	GPtrArray *events; /* the sampled ones */
	char *capture, *first_with_samples;
	bool several_captures, several_subjects, is_export;
	GError *damage; /* why the file could not be read to its end */

	GHashTable *label_names; /* of every batch */
	GHashTable *runs;	 /* from a run's key to its audit */
	char *subject;		 /* of the first batch */
} ReportInput;

/* `event` picks among an import's, and `origin` names perf.data and imports. */
bool report_input_read(ReportInput *input, const char *path, const char *event,
		       const struct handover_settings *origin, GError **error);
/* Also for one that was never read. */
void report_input_clear(ReportInput *input);
/* The error for a --match that selects no sample. It returns false. */
bool report_input_fail_to_match(const ReportInput *input, GError **error);
