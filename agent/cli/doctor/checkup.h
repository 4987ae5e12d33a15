/*
 * The results of `doctor`: an array of {"section", "name", "status", "detail", "advice"}. A check
 * with a known answer also has {"events", "expected", "measured", "objection"}.
 */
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
	bool verifies;	     /* it is for --verify: thorough, and fit to be shown to strangers */
	bool failed;
};

struct answer {
	const char *events, *expected, *measured;
	const char *objection; /* the audit's; or NULL */
};

/* `advice` may be NULL. */
void checkup_add(struct checkup *checkup, const char *name, enum check_status status,
		 const char *advice, const char *detail_format, ...) G_GNUC_PRINTF(5, 6);
/* It has failed if it has `advice`. */
void checkup_add_answer(struct checkup *checkup, const char *name, const char *advice,
			const struct answer *answer);
void checkup_describe(GString *out, const struct checkup *checkup);

/* The agent's version, the CPUs and their PMUs. */
void machine_check(struct checkup *checkup);
/* Who else holds counters. */
void holders_check(struct checkup *checkup);
/* The language runtimes that are running, and what each will get. */
void runtimes_check(struct checkup *checkup);
/* Workloads with known answers. They fork, so no other thread may be running. */
void trials_check(struct checkup *checkup);
