/* A background thread that sleeps between rounds of work, and wakes at once when it must stop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct TallyThread TallyThread;

TallyThread *tally_thread_start(const char *name, void (*run)(TallyThread *thread, void *context),
				void *context);
/* Does not wait, so that the caller can then interrupt whatever else the thread may be waiting for.
 */
void tally_thread_ask_to_stop(TallyThread *thread);
/* Asks it to stop, waits for `run` to return, and frees it. Takes NULL. */
void tally_thread_join(TallyThread *thread);

/* These two are for the thread itself. */
bool tally_thread_is_stopping(TallyThread *thread);
/* False, and at once, if it has been asked to stop. */
bool tally_thread_sleep_until(TallyThread *thread, int64_t monotonic_ns);

/* The CPU time that the calling thread has used, however it was started. */
int64_t tally_thread_cpu_ns(void);
