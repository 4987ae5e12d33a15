/* Decides whether a diff should fail a build, and how many more runs would settle a doubt. */
#pragma once

#include "tally/stats/diff.h"

/* More runs than this are not suggested. */
#define TALLY_GATE_MOST_RUNS 1000

enum tally_gate_outcome { GATE_PASSED, GATE_UNSURE, GATE_FAILED };

struct tally_gate {
	enum tally_gate_outcome outcome;
	double limit;	      /* as a share of the base's whole */
	const char *function; /* that failed or is in doubt; NULL if that is the whole */
	double growth;	      /* of that function or the whole, as a share of the base's whole */
	size_t more_runs;     /* on each side, if unsure. 0 if more would not help */
};

/* The diff must be of runs, and outlive the result. */
struct tally_gate tally_gate_judge(const TallyDiff *diff, double limit);
/* One sentence for the user. The caller frees it. */
char *tally_gate_message(const struct tally_gate *gate);
