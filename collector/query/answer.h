/*
 * The part that every query's result has: what was selected, and how far it can be trusted.
 *
 * A query calls answer_begin(), works out its own figures, and calls answer_finish(). Its result
 * borrows from the selection, which must outlive it.
 */
#pragma once

#include "collector/query/available.h"
#include "collector/query/host_list.h"
#include "collector/query/measure.h"
#include "tally/profile/profile.h"

typedef struct Answer {
	const Selection *selection;
	const char *event;	      /* NULL if several were selected */
	struct store_measure measure; /* of that event. Its unit is NULL where unknown */
	TallyAuditResult *audit;
	size_t n_hosts;	   /* that the audit covers */
	bool filtered;	   /* the selector picks among those hosts' samples */
	GArray *available; /* struct available_capture; NULL unless the answer is empty */

	SourceList *sources;
	HostList *hosts;
	TallyAudit *auditing; /* what answer_finish() will judge; a query may add to it */
	bool has_matching;    /* the caller has read the matching facts of `event` */
} Answer;

/* Reads the selection's sources and their facts. Fails if they give its event several units. */
bool answer_begin(Answer *answer, Selection *selection, GError **error);
/* The same for a query that adds no values, and so can leave the unit unknown instead. */
bool answer_begin_listing(Answer *answer, Selection *selection, GError **error);
/* Has the audit warn of each of `labels`, as `parameter` gave them, that no source has. */
void answer_check_labels(const Answer *answer, const char *parameter, const char *const *labels);
/* Groups the sources into hosts and audits them. An `empty` answer also lists what has data. */
bool answer_finish(Answer *answer, bool empty, GError **error);
/* Both steps, for a query that has no figures of its own. */
bool answer_query(Answer *answer, Selection *selection, GError **error);

void answer_clear(Answer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Answer, answer_clear)

/* What `total` would be with no selector, counting only values in the same unit. */
bool answer_unfiltered_total(const Answer *answer, enum tally_value value, u128 total, u128 *whole,
			     GError **error);
