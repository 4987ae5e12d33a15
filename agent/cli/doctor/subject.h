/* Workloads whose answers are known, each measured in a child that does nothing else. */
#pragma once

#include "agent/capture/capture.h"
#include "tally/audit/result.h"

#define SUBJECT_PAGES 20000
#define SUBJECT_INSTRUCTIONS 400000000

enum subject_work {
	WORK_FAULT, /* touches SUBJECT_PAGES fresh pages, on one CPU */
	WORK_LOOP,  /* retires SUBJECT_INSTRUCTIONS, on one CPU */
	WORK_SPIN,  /* uses 250 ms of CPU time, on one CPU */
};

/* The audit of a capture of that work. The spec's target and call graph are set here. */
TallyAuditResult *subject_measure(enum subject_work work, struct capture_spec spec, GError **error);
/* Uses that much CPU time in this thread. */
void subject_spin(int64_t ns);
/* Binds this thread to one CPU. */
bool subject_bind(int cpu);
