/* Workloads whose answers are known, each measured in a child that does nothing else. */
#pragma once

#include "agent/capture/capture.h"
#include "tally/audit/result.h"

#define SUBJECT_PAGES 20000
#define SUBJECT_STACK_PAGES 100
#define SUBJECT_INSTRUCTIONS 400000000
#define SUBJECT_HITS 23851
#define SUBJECT_LOOP_BYTES 8

enum subject_work {
	WORK_FAULT,  /* touches SUBJECT_PAGES fresh pages */
	WORK_GROW,   /* touches SUBJECT_STACK_PAGES of them, and as many at the top of its stack */
	WORK_LOOP,   /* retires SUBJECT_INSTRUCTIONS, of which half are branches */
	WORK_BRANCH, /* takes SUBJECT_HITS branches */
	WORK_WRITE,  /* writes one word SUBJECT_HITS times */
	WORK_SPIN,   /* uses 250 ms of CPU time */
};

typedef struct {
	TallyAuditResult *audit;
	GPtrArray *batches; /* of TallyBatch */
} SubjectRun;

/* A capture of that work on that one CPU, or on any one with -1. The spec's target is set here. */
SubjectRun *subject_measure(enum subject_work work, int cpu, struct capture_spec spec,
			    GError **error);
void subject_run_free(SubjectRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SubjectRun, subject_run_free)

/* Of the loop's first instruction, as the agent's ELF file has it. */
uint64_t subject_loop_address(void);
/* Of the word that WORK_WRITE writes. */
const void *subject_written_address(void);

/* Uses that much CPU time in this thread. */
void subject_spin(int64_t ns);
/* Binds this thread to one CPU. */
bool subject_bind(int cpu);
