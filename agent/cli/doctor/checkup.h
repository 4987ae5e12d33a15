/* The results of `doctor`: an array of {"section", "name", "status", "detail", "advice"}. */
#pragma once

#include "tally/base/json.h"

enum check_status {
	CHECK_OK,
	CHECK_LIMITED, /* Tally works, with less */
	CHECK_SKIPPED,
	CHECK_FAILED,
};

struct checkup {
	json_t *checks;
	const char *section; /* of those added next */
	bool failed;
};

/* `advice` may be NULL. */
void checkup_add(struct checkup *checkup, const char *name, enum check_status status,
		 const char *advice, const char *detail_format, ...) G_GNUC_PRINTF(5, 6);
void checkup_describe(GString *out, const struct checkup *checkup);

/* Who else holds counters. */
void holders_check(struct checkup *checkup);
/* The language runtimes that are running, and what each will get. */
void runtimes_check(struct checkup *checkup);
/* Workloads with known answers. They fork, so no other thread may be running. */
void trials_check(struct checkup *checkup);
